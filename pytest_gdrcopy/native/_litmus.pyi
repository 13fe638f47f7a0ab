NO_ANSWER: int
GAVE_UP: int

def trials(
    trial: tuple[int, int, int, int, int],  # its kind, whether it writes, `in_one_copy`, `in_a_ring`, and its marks
    routes: tuple[int, int, int],  # their address and count, and how many more follow them for the histories
    shapes: tuple[int, int, int],  # the address of all, and the address and count of the chosen ones' indexes
    counts: int,
    plain: tuple[int, int, int],  # the loop that writes, the one that reads, and their flags
    mailbox: tuple[int, int],  # its address, and the last command's number
    budget_ns: int,
    timeout_ns: int,
    /,
) -> tuple[int, int, int]: ...  # the status, the last command's number, and the count of unexplained harm

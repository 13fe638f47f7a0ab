# A status is 0, the called function's error, or minus the signal that stopped the access.

_Clocking = tuple[int, int, int, int, int]  # samples' address, least, most, budget in ns, calls a sample
_Five = tuple[int, int, int, int, int]

NO_ANSWER: int

def time_copies(
    clocking: _Clocking, function: int, handle: int, to: int, source: int, size: int, /
) -> tuple[int, int]: ...
def time_api(
    clocking: _Clocking, functions: _Five, connection: int, address: int, size: int, map_flags: int, /
) -> tuple[int, int, int]: ...
def time_pings(
    clocking: _Clocking, payload: _Five, flag: int, reply: int, sequence: int, limit: int, /
) -> tuple[int, int, int]: ...

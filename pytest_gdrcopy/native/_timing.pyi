# A status is 0, the called function's error, one of the constants, or minus the signal that stopped the access.

_Clocking = tuple[int, int, int, int, int]  # samples' address, least, most, budget in ns, calls a sample
_Copy = tuple[int, int, int, int, int, int]  # function, handle, to, source, size, flags
_Eviction = tuple[int, int, int, int]  # cuMemsetD8, cuCtxSynchronize, the GPU's address, the byte to fill with
_Rows = tuple[int, int]  # their address and count

NO_ANSWER: int
EVICTION_FAILED: int

def time_copies(
    clocking: _Clocking, copy: _Copy, control: _Copy, waiting: int, eviction: _Eviction = ..., /
) -> tuple[int, int]: ...
def time_table(
    clocking: _Clocking, sides: _Rows, spans: _Rows, writing: bool, history: int, first: int, clock: int, /
) -> tuple[int, int]: ...
def time_api(
    clocking: _Clocking,
    functions: tuple[int, int, int, int, int],
    connection: int,
    address: int,
    size: int,
    map_flags: int,
    /,
) -> tuple[int, int, int]: ...
def time_pings(
    clocking: _Clocking,
    before: _Copy,
    flag: _Copy,
    reply: _Copy,
    after: _Copy,
    sequence: int,
    timeout_ns: int,
    /,
) -> tuple[int, int, int]: ...

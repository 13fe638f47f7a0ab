WRITE: int  # the loops' addresses
READ: int
FENCED: int  # their flags
IN_WORDS: int
NARROW: int

def copy(to: int, source: int, size: int, writing: bool, flags: int, /) -> int: ...

"""What the CUDA and libgdrapi bindings have in common when they refuse."""

from collections.abc import Sequence


class ClosedError(ValueError):
    """A buffer, connection, pin or mapping was used after its release."""


def describe_call(name: str, arguments: Sequence[object]) -> str:
    shown = (hex(a) if isinstance(a, int) and a > 1 << 32 else str(a) for a in arguments)
    return f"{name}({', '.join(shown)})"


def check_unsigned(bits: int, **values: int) -> None:
    """ctypes wraps a number that does not fit, and the call would then act on something else."""
    for name, value in values.items():
        if not isinstance(value, int) or not 0 <= value < 1 << bits:
            raise ValueError(f"{name} must be an unsigned {bits}-bit integer, not {value!r}")

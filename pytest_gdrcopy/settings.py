"""What the user asked for, already checked."""

from dataclasses import dataclass, field

CONSUMERS = ("ucx", "nccl", "libfabric", "nvshmem", "aws-ofi-nccl")
# A cold cuInit can take this long on a large node without the persistence daemon.
CUDA_START_LIMIT = 300.0


@dataclass(frozen=True)
class BenchSettings:
    sizes: tuple[int, ...] | None = None
    offset: int = 0
    allocator: str = "cumemalloc"
    mapping: str = "default"
    seconds: float = 0.08
    affinity: str = "near"
    kernels: str = "default"


@dataclass(frozen=True)
class Settings:
    gpus: tuple[int, ...] | None = None
    backend: str = "auto"
    library: str | None = None
    level: str = "standard"
    timeout: float = 60.0
    allow_unsafe: bool = False
    capacity: bool = False
    seed: int = 0
    consumers: frozenset[str] = frozenset()
    imex_domain: bool = False
    simulate: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    benchmarks: bool = False
    bench: BenchSettings = field(default_factory=BenchSettings)

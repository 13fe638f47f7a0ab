"""What is known of a node, as plain data. `None` always means "could not be read", never "no".

`NodeFacts` is the `node` of `report.json`, so a field here is part of that format.
"""

from dataclasses import dataclass, field


@dataclass
class FabricFacts:
    """A GPU's place in a multi-node NVLink fabric, from NVML."""

    state: str  # unsupported, not started, in progress, complete
    cluster_uuid: str | None = None  # None also when it is all zeros
    clique: int | None = None
    health: str | None = None  # healthy, unhealthy, limited
    error: str | None = None  # why registration failed


@dataclass
class GpuFacts:
    ordinal: int  # CUDA's, under CUDA_VISIBLE_DEVICES
    name: str = "unknown"
    uuid: str | None = None
    pci_address: str | None = None
    serial: str | None = None
    vbios: str | None = None
    compute_capability: str | None = None
    compute_mode: str | None = None  # default, exclusive, prohibited
    mig: bool | None = None
    # Of rdma, vmm, vmm-rdma, dmabuf, pools, managed, posix-handles, fabric-handles, coherent.
    features: list[str] = field(default_factory=list)
    total_memory: int | None = None
    free_memory: int | None = None
    bar1_total: int | None = None
    bar1_free: int | None = None
    largest_pin: int | None = None  # of a few bounded tries, made only where BAR1's size is unknown
    numa_node: int | None = None
    pcie_link: str | None = None  # "32.0 GT/s x16"
    pcie_link_max: str | None = None
    iommu: str | None = None  # off, or the type of the GPU's group: identity, DMA, ...
    other_processes: int | None = None
    error_counts: dict[str, int] = field(default_factory=dict)  # ecc-corrected, ecc-uncorrected, pcie-replay, xid
    fabric: FabricFacts | None = None
    links: dict[str, str] = field(default_factory=dict)  # a peer's ordinal -> the class of the link to it


@dataclass
class LibraryFacts:
    path: str
    version: str
    symbols: list[str] = field(default_factory=list)


@dataclass
class DriverFacts:
    """gdrdrv and its device node."""

    loaded: bool | None = None
    on_disk: bool | None = None  # a module file exists for the running kernel
    version: str | None = None  # major.minor, which is all that the driver reports
    srcversion: str | None = None
    release: str | None = None  # with the patch level, where the srcversion is a known one
    built_for: str | None = None  # open, proprietary
    persistent_option: bool | None = None
    major: int | None = None
    device: str | None = None  # ok, missing, stale, not-a-device, or the errno name of a real open
    device_major: int | None = None
    device_owner: str | None = None  # the driver that has the device node's major
    shares_host_dev: bool | None = None  # /dev is the kernel's own, not one made for a container
    pin_counter: bool = False  # whether this user can read it


@dataclass
class Flavor:
    """What decides the behaviour that cases expect."""

    name: str  # as in test IDs: the backend, or a simulated flavor's name
    backend: str  # gdrdrv, dmabuf
    mapping_mode: str | None = None  # persistent, traditional; found by experiment
    mapping_type: str | None = None  # wc, cache, device; the default one
    nvidia_module: str | None = None  # open, proprietary
    library_version: str | None = None
    driver_version: str | None = None  # the release where it is known; None on dma-buf
    platform: str | None = None  # pcie, coherent
    claims_persistent: bool | None = None
    claims_force_pcie: bool | None = None
    defects: list[str] = field(default_factory=list)  # the finding codes of its known defects


@dataclass
class ImexFacts:
    channels: list[int] | None = None
    channel_errors: list[str] = field(default_factory=list)
    node_list: list[str] | None = None
    daemon: str | None = None  # this node's own status: READY, ...
    daemon_error: str | None = None
    domain: str | None = None  # UP, DOWN, DEGRADED; read only on request


@dataclass
class Problem:
    """A step of the probe that failed."""

    step: str
    message: str
    code: int | None = None  # the errno or CUresult
    gpu: int | None = None
    backend: str | None = None


@dataclass
class NodeFacts:
    name: str  # unique within a report: the host, or sim-FLAVOR
    hostname: str | None = None
    simulated: bool = False
    simulation: str | None = None  # the simulator's flavor
    kernel: str | None = None
    architecture: str | None = None
    cpu: str | None = None
    cpu_vendor: str | None = None
    confidential_computing: bool | None = None
    page_size: int | None = None
    numa_cpus: dict[str, list[int]] = field(default_factory=dict)  # the CPUs that we may use, by NUMA node
    container: str | None = None  # the marker that shows one; "" when there is none
    maker: str | None = None
    model: str | None = None
    serial: str | None = None
    os: str | None = None
    bios: str | None = None
    nvidia_driver: str | None = None
    nvidia_module: str | None = None
    cuda_version: str | None = None
    visible_gpus: int | None = None
    gpus: list[GpuFacts] = field(default_factory=list)  # those under test
    library: LibraryFacts | None = None
    loader: dict[str, LibraryFacts | None] = field(default_factory=dict)  # what dlopen finds, by name
    driver: DriverFacts = field(default_factory=DriverFacts)
    flavors: list[Flavor] = field(default_factory=list)
    imex: ImexFacts | None = None  # None on a node with no fabric
    problems: list[Problem] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # what could not be read -> why

"""Faults of the CUDA driver."""

from .fault import ANY_FLAVOR, GDRDRV, PEERS, Fault, Spec


class CudaFault(Fault):
    CUDA_COPY_DROPS_A_BYTE = Spec("cuda-copy-drops-a-byte", ANY_FLAVOR, "cuMemcpy to the GPU leaves out its last byte")
    CUDA_WRONG_ATTRIBUTES = Spec("cuda-wrong-attributes", ANY_FLAVOR, "pointer attributes are wrong")
    CUDA_EXPORT_FAILS = Spec("cuda-export-fails", GDRDRV, "dma-buf export fails")
    CUDA_EXPORTS_UNALIGNED = Spec("cuda-exports-unaligned", ANY_FLAVOR, "an unaligned range is exported")
    IMPORT_IS_A_COPY = Spec("import-is-a-copy", PEERS, "an imported handle is a copy of the memory")
    IMPORT_HOLDS_NOTHING = Spec("import-holds-nothing", PEERS, "imported memory goes when its exporter does")

from .aim import Aim

AIMS = [
    Aim("wrong-info", "2.5.2", "wrong-pin-info", "test_ucx test_nccl test_nvshmem test_intel_mpi", consumers=True),
    Aim("write-loses-the-tail", "2.5.2", "wrong-data", "test_libfabric test_aws_ofi_nccl", consumers=True),
]

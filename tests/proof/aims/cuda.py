"""Faults of the CUDA driver."""

from .aim import Aim

AIMS = [
    Aim(
        "cuda-copy-drops-a-byte",
        "persistent",
        "cuda-copy-wrong",
        "test_cumemcpy_carries_data test_small_vmm_buffers_have_pages_of_their_own",
    ),
    Aim(
        "cuda-wrong-attributes",
        "persistent",
        "cuda-memory-api",
        """test_memory_is_classified_as_ucx_does test_pinnable_memory_says_that_it_is test_sync_memops_can_be_set
        test_a_reused_address_has_a_new_buffer_id""",
    ),
    Aim("cuda-export-fails", "persistent", "cuda-memory-api", "test_device_memory_is_exported_as_a_dmabuf"),
    Aim("cuda-exports-unaligned", "persistent", "cuda-memory-api", "test_an_unaligned_range_is_not_exported"),
]

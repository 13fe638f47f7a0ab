"""Faults that show in a copy's speed, or to a running kernel."""

from .aim import Aim

AIMS = [
    Aim("write-combining-lost", "persistent", "write-combining-lost", "test_writes_are_fast"),
    Aim("slow-reads", "persistent", "slow-reads", "test_reads_are_fast"),
    Aim("late-writes", "persistent", "late-writes", "test_a_small_write_arrives_promptly"),
    Aim(
        "write-loses-the-tail",
        "persistent",
        "wrong-data",
        """test_a_kernel_sees_a_write_made_before_its_launch test_cores_that_share_cache_lines_keep_their_own_bytes
        test_the_order_of_data_and_a_flag_is_recorded""",
    ),
    Aim("reads-are-stale", "traditional", "wrong-data", "test_a_running_kernels_stores_reach_a_polling_cpu"),
]

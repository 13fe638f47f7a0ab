"""Faults that show in a copy's speed, or to a running kernel."""

from .aim import Aim

WRITES, ARRIVAL = "test_writes_keep_up_with_a_plain_loop", "test_a_small_write_arrives_promptly"
WRITE_ORDER = "test_the_order_of_data_and_a_flag_is_recorded"

AIMS = [
    Aim("write-combining-lost", "persistent", "write-combining-lost", "test_writes_are_fast"),
    Aim("link-of-one-lane", "persistent", "link-limits-writes", "test_writes_are_fast"),
    Aim("slow-reads", "persistent", "slow-reads", "test_reads_are_fast"),
    Aim("reads-stall-rarely", "persistent", "slow-reads", "test_reads_are_fast"),
    Aim("slow-large-reads", "persistent", "slow-reads", "test_reads_are_fast"),
    Aim("slow-large-writes", "persistent", "slow-copy-routine", WRITES),
    Aim("slow-unaligned-writes", "coherent", "slow-copy-routine", WRITES),
    Aim("writes-cost-more", "dmabuf", "slow-copy-routine", WRITES),
    Aim("writes-cost-a-little-more", "persistent", "slow-copy-routine", WRITES),
    Aim("slow-at-times", "persistent", "slow-copy-routine", WRITES),
    Aim("first-copy-is-slow", "persistent", "slow-copy-routine", "test_the_first_copy_is_fast_too[write]"),
    Aim("first-copy-is-slow", "dmabuf", "slow-reads", "test_the_first_copy_is_fast_too[read]"),
    Aim("idle-writes-are-slow", "persistent", "slow-copy-routine", "test_a_copy_after_a_pause_is_fast_too"),
    Aim("idle-reads-are-slow", "2.7", "slow-reads", "test_a_copy_after_a_pause_is_fast_too"),
    Aim("copies-share-a-lock", "persistent", "slow-copy-routine", "test_a_write_does_not_wait_for_another_thread"),
    *(
        Aim(fault, flavor, code, f"{case}[{direction}]")
        for direction, code in (("write", "slow-copy-routine"), ("read", "slow-reads"))
        for fault, flavor, case in (
            ("slow-turnaround", "persistent", "test_copies_keep_up_whatever_came_before"),
            ("slow-on-other-threads", "persistent", "test_copies_keep_up_on_any_thread"),
            ("avx2-is-slow", "2.7", "test_copies_keep_up_whatever_their_flags"),
        )
    ),
    Aim("sse-is-preferred", "2.7", "slow-reads", "test_copies_keep_up_whatever_their_flags[read]"),
    Aim("copies-walk-a-list", "persistent", "slow-copy-routine", "test_hundreds_of_pins_live_at_once"),
    Aim("streams-are-held", "persistent", "late-writes", ARRIVAL),
    Aim("zeros-are-held", "persistent", "late-writes", ARRIVAL),
    Aim("reads-own-writes", "persistent", "stale-reads", "test_a_read_after_a_flag_shows_the_data"),
    Aim("loops-read-ahead", "persistent", "stale-reads", "test_a_read_after_a_flag_shows_the_data"),
    Aim("rings-read-ahead", "persistent", "stale-reads", "test_a_rings_next_slot_is_fresh"),
    Aim("always-fences", "2.7", "slow-copy-routine", "test_a_write_without_the_fence_saves_its_cost"),
    Aim("copies-run-backwards", "dmabuf", "writes-out-of-order", "test_a_long_copy_runs_forwards[write]"),
    Aim("copies-run-backwards", "2.7", "stale-reads", "test_a_long_copy_runs_forwards[read]"),
    Aim("writes-touch-the-page", "persistent", "stray-writes", "test_copies_store_to_no_other_word"),
    Aim("reads-store-back", "persistent", "stray-writes", "test_copies_store_to_no_other_word"),
    Aim("map-touches-the-page", "persistent", "stray-writes", "test_mapping_a_buffer_stores_nothing"),
    Aim("unmap-ends-fences", "persistent", "late-writes", ARRIVAL),
    Aim("batches-end-unfenced", "2.7", "late-writes", ARRIVAL),
    Aim("fence-is-lazy", "2.7", "late-writes", ARRIVAL),
    Aim("middle-tears", "persistent", "torn-words", "test_aligned_words_stay_whole"),
    Aim("lines-are-unfenced", "persistent", "writes-out-of-order", "test_a_write_ends_in_a_fence"),
    Aim("ragged-ends-tear", "dmabuf", "torn-words", "test_words_stay_whole_in_a_ragged_copy"),
    Aim("late-writes", "persistent", "late-writes", f"{ARRIVAL} {WRITE_ORDER}"),
    Aim("late-writes", "dmabuf", "writes-out-of-order", WRITE_ORDER),
    Aim("fence-does-nothing", "2.7", "late-writes", ARRIVAL),
    Aim("flags-are-held", "persistent", "late-writes", "test_a_flag_after_data_arrives_promptly"),
    Aim("torn-words", "persistent", "torn-words", "test_aligned_words_stay_whole"),
    Aim("writes-are-widened", "persistent", "stray-writes", "test_a_write_leaves_its_neighbours_alone"),
    Aim("long-writes-are-widened", "persistent", "stray-writes", "test_a_write_leaves_its_neighbours_alone"),
    Aim("writes-twice", "persistent", "stray-writes", "test_a_write_arrives_once"),
    Aim(
        "write-loses-the-tail",
        "persistent",
        "wrong-data",
        "test_a_kernel_sees_a_write_made_before_its_launch test_cores_that_share_cache_lines_keep_their_own_bytes",
    ),
    Aim(
        "reads-are-stale",
        "traditional",
        "stale-reads",
        "test_a_running_kernels_stores_reach_a_polling_cpu test_a_read_after_a_flag_shows_the_data",
    ),
]

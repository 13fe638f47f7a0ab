"""Faults of gdrdrv."""

from .aim import Aim

AIMS = [
    Aim(
        "free-leaves-the-mapping",
        "traditional",
        "mapping-outlives-memory",
        """test_free_revokes_the_mapping test_free_revokes_mappings_of_any_size
        test_free_revokes_every_mapping_of_the_buffer test_each_pin_request_follows_the_mapping_mode""",
    ),
    Aim(
        "only-first-page-revoked",
        "traditional",
        "mapping-outlives-pin",
        """test_free_revokes_the_mapping[vmm] test_unpin_revokes_a_live_mapping
        test_unpin_revokes_only_its_own_mapping[vmm]""",
    ),
    Aim(
        "free-revokes-others",
        "persistent",
        "mapping-lost",
        """test_free_leaves_other_mappings_alone test_free_leaves_other_connections_alone
        test_a_freed_buffer_can_be_unmapped_and_unpinned""",
    ),
    Aim(
        "free-revokes-the-block",
        "traditional",
        "mapping-lost",
        "test_two_buffers_in_one_page_share_its_mapping test_an_unaligned_buffer_maps_from_its_next_page",
    ),
    Aim(
        "free-hits-other-processes",
        "persistent",
        "mapping-lost",
        "test_a_peers_free_leaves_the_mapping_alone test_a_free_races_with_the_exit",
    ),
    Aim(
        "map-hits-other-processes",
        "busy",
        "mapping-lost",
        "test_a_kill_leaves_the_survivors_mapping_alone test_two_processes_write_only_their_own_memory",
    ),
    Aim("persistent-mapping-revoked", "persistent", "mapping-lost", "test_a_persistent_mapping_outlives_the_free"),
    Aim(
        "pin-holds-nothing",
        "persistent",
        "mapping-outlives-memory",
        """test_an_old_mapping_never_shows_new_memory test_an_old_mapping_never_writes_new_memory
        test_an_old_mapping_never_shows_another_process""",
    ),
    Aim("old-pin-is-reused", "persistent", "wrong-pages", "test_a_reused_address_is_pinned_afresh"),
    Aim("old-pins-are-evicted", "persistent", "mapping-lost", "test_running_out_of_room_is_survived"),
    Aim("callback-flag-clears", "traditional", "wrong-pin-info", "test_free_sets_the_callback_flag[cumemalloc]"),
    Aim(
        "callback-flag-never-set",
        "traditional",
        "wrong-pin-info",
        """test_free_sets_the_callback_flag[vmm] test_a_free_races_with_a_use_of_its_memory[pin]
        test_a_free_races_with_a_use_of_its_memory[query] test_a_free_races_with_a_use_of_its_memory[map]
        test_a_free_races_with_a_use_of_its_memory[unmap]""",
    ),
    Aim(
        "callback-flag-while-mapped",
        "persistent",
        "wrong-pin-info",
        "test_a_persistent_pin_does_not_notice_the_free test_random_operations_match_the_model",
    ),
    Aim(
        "unpin-leaves-the-mapping",
        "persistent",
        "mapping-outlives-pin",
        "test_an_abandoned_mapping_never_shows_a_later_pin test_a_split_or_moved_mapping_is_revoked",
    ),
    Aim(
        "unpin-revokes-others",
        "persistent",
        "mapping-lost",
        """test_unpin_leaves_another_pin_of_the_buffer_alone test_unpin_leaves_the_heir_of_its_addresses_alone
        test_unpin_revokes_only_its_own_mapping[cumemalloc]""",
    ),
    Aim("unpin-clears-memory", "persistent", "wrong-data", "test_pinning_leaves_the_data_alone"),
    Aim("unmap-revokes-others", "persistent", "mapping-lost", "test_unmap_leaves_other_mappings_alone"),
    Aim(
        "unmap-is-not-noticed",
        "persistent",
        "wrong-pin-info",
        "test_the_info_follows_the_mapping test_a_pin_can_be_mapped_again",
    ),
    Aim(
        "close-revokes-others",
        "persistent",
        "mapping-lost",
        "test_close_leaves_other_connections_alone test_hundreds_of_connections_live_at_once",
    ),
    Aim("mapping-is-inherited", "persistent", "mapping-inherited", "test_a_fork_does_not_inherit_a_mapping"),
    Aim(
        "foreign-ioctl-allowed,foreign-mmap-allowed",
        "persistent",
        "foreign-access",
        """test_an_inherited_fd_is_refused test_a_passed_fd_is_refused test_a_fork_cannot_map_its_parents_pin
        test_a_passed_fd_cannot_map""",
    ),
    Aim(
        "foreign-ioctl-allowed",
        "persistent",
        "foreign-access",
        "test_a_fork_cannot_use_its_parents_connection test_a_passed_fd_cannot_pin",
    ),
    Aim("foreign-mmap-allowed", "2.4.4", "foreign-access", "test_an_inherited_fd_is_refused[mmap]"),
    Aim("refused-fork-disturbs", "persistent", "foreign-access", "test_a_refused_fork_leaves_a_live_mapping_alone"),
    Aim("foreign-memory-pinned", "traditional", "foreign-access", "test_tokens_do_not_open_foreign_memory"),
    Aim("foreign-close-releases", "persistent", "foreign-access", "test_a_forks_exit_leaves_the_mapping_alone"),
    Aim("foreign-close-leaks", "persistent", "pins-leak", "test_pins_come_back_when_a_fork_closes_last"),
    Aim(
        "unpin-leaks",
        "persistent",
        "pins-leak",
        """test_gpu_memory_and_pins_come_back test_pins_that_could_not_be_mapped_come_back
        test_an_unpin_does_not_wait_for_the_free""",
    ),
    Aim("kill-leaks", "persistent", "pins-leak", "test_everything_comes_back_after_a_kill"),
    Aim(
        "thread-check",
        "persistent",
        "thread-check",
        "test_any_thread_can_use_the_connection test_a_connection_outlives_the_thread_that_opened_it",
    ),
    Aim("handles-overlap", "persistent", "handles-collide", "test_handles_never_share_an_mmap_offset"),
    Aim("protection-ignored", "persistent", "wrong-mapping-size", "test_a_read_only_mapping_cannot_be_written"),
    Aim("failed-pin-stays", "persistent", "pins-leak", "test_a_pin_that_gives_no_handle_is_undone"),
    Aim("handles-wrap", "persistent", "handles-collide", "test_handles_stay_apart_after_gibibytes_of_pins"),
    Aim(
        "pages-out-of-order",
        "persistent",
        "wrong-pages",
        """test_a_whole_mapping_is_copied test_direct_stores_arrive test_direct_loads_see_the_gpu
        test_a_very_large_pin_is_mapped_to_its_end
        test_a_pin_inside_a_buffer_shows_its_own_pages test_overlapping_pins_each_show_their_own_range
        test_a_persistent_pin_can_be_mapped_after_the_free test_copies_across_every_page_boundary""",
    ),
    Aim(
        "pins-start-a-page-late",
        "persistent",
        "wrong-pages",
        """test_hundreds_of_pins_live_at_once test_a_range_can_be_pinned_again_and_again
        test_threads_with_their_own_connections_run_freely test_two_mappings_of_one_buffer_agree""",
    ),
    Aim(
        "odd-mappings-are-dead",
        "traditional",
        "wrong-pages",
        """test_a_buffer_can_be_pinned_with_its_tokens test_a_connection_can_be_opened_again
        test_part_of_a_pin_can_be_mapped""",
    ),
    Aim("large-maps-fail", "persistent", "scattered-pages", "test_a_fragmented_buffer_maps_every_time"),
    Aim(
        "anything-is-pinned",
        "persistent",
        "bad-request-accepted",
        """test_what_is_not_device_memory_is_refused test_gdrdrv_refuses_memory_without_rdma
        test_an_impossible_range_is_refused""",
    ),
    Aim(
        "driver-checks-nothing",
        "persistent",
        "bad-request-accepted",
        """test_a_released_handle_is_refused test_an_unknown_request_is_refused test_an_unknown_value_is_refused
        test_a_mapped_pin_keeps_its_type test_a_persistent_driver_refuses_tokens
        test_the_driver_refuses_a_type_that_the_platform_lacks
        test_a_handle_is_mapped_only_once test_a_released_handle_does_not_reach_another_pin
        test_an_impossible_mapping_is_refused test_an_unaligned_pin_cannot_be_mapped
        test_a_type_that_the_platform_lacks_is_refused test_two_small_pins_in_one_page_stay_apart""",
    ),
    Aim(
        "driver-checks-nothing",
        "traditional",
        "bad-request-accepted",
        "test_a_revoked_pin_cannot_be_mapped test_force_pcie_is_refused_where_it_is_not_offered",
    ),
    Aim(
        "wrong-info",
        "persistent",
        "wrong-pin-info",
        """test_a_buffer_can_be_pinned test_a_buffer_can_be_pinned_with_v2 test_a_pin_is_rounded_out_to_whole_pages
        test_each_pin_has_its_own_handle_and_info test_the_info_has_the_time_of_the_pin
        test_mappings_are_write_combined_on_x86 test_thousands_of_pins_live_at_once
        test_a_connection_lasts_for_many_pins""",
    ),
    Aim("wrong-info", "dmabuf", "wrong-pin-info", "test_the_info_has_no_time_on_dmabuf"),
    Aim("old-info-differs", "persistent", "wrong-pin-info", "test_the_old_and_new_info_calls_agree"),
    Aim(
        "wrong-mode-claimed",
        "traditional",
        "wrong-self-description",
        """test_the_persistent_attribute_is_true test_the_persistent_parameter_is_true
        test_force_pcie_is_not_offered_without_persistence""",
    ),
    Aim("requested-type-sticks", "coherent", "wrong-mapping-type", "test_a_requested_type_lasts_for_one_mapping"),
    Aim("force-pcie-ignored", "force-pcie", "wrong-mapping-type", "test_a_forced_pcie_mapping_is_write_combined"),
]

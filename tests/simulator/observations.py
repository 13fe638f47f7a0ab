"""What real releases of GDRCopy do in a VM over a virtual GPU: the simulator's specification.

Each row has the usual result, and then the set-ups that differ. A set-up is library/driver/mode.
"""

DMABUF = "2.6/none/persistent"
SKEWED = "2.6/2.4.4/persistent"
P252, T252 = "2.5/2.5.1/persistent", "2.5/2.5.1/traditional"
T26 = "2.6/2.6.0/traditional"
P244, T244 = "2.4/2.4.4/persistent", "2.4/2.4.4/traditional"
P241, T231 = "2.4/2.4.1/persistent", "2.3/2.3.1/traditional"
TRADITIONAL = T26, T252, T244, T231
UNROUNDED = P241, T231

FROM_CUDA = "EINVAL", {"EPERM": [DMABUF]}
ODD_LENGTH = "ok", {"EINVAL": UNROUNDED}
NO_SUCH_TYPE = "ENOTSUP", {"EINVAL": [DMABUF, SKEWED]}
REVOKED_BY_FREE = "old data", {"SIGBUS": TRADITIONAL}
REVOKED_BY_RELEASE = "SIGBUS", {"SIGSEGV": [DMABUF]}

OBSERVED = {
    "driver_version": (
        "2.6",
        {"SIGABRT": [DMABUF], "2.5": [P252, T252], "2.4": [T244, P244, P241, SKEWED], "2.3": [T231]},
    ),
    "persistent_attribute": ("1", {"0": [T26, T252, SKEWED]}),
    "force_pcie_attribute": ("1", {"0": [T26, T252, SKEWED]}),
    "dmabuf_attribute": ("0", {"1": [DMABUF], "EINVAL": [P252, T252]}),
    "unknown_attribute": ("EINVAL", {}),
    "pin_null": FROM_CUDA,
    "pin_nothing": FROM_CUDA,
    "pin_8_bytes": ODD_LENGTH,
    "pin_a_page_and_8_bytes": ODD_LENGTH,
    "pin_at_512": ODD_LENGTH,
    "pin_past_the_block": FROM_CUDA,
    "pin_managed": FROM_CUDA,
    "pin_host": FROM_CUDA,
    "pin_pool": ("EINVAL", {"ok": [DMABUF]}),
    "pin_freed": FROM_CUDA,
    "pin_with_own_tokens": ("ok", {"EINVAL": [P252]}),
    "pin_with_made_up_tokens": ("ok", {"EINVAL": [P252, T252, T244, T231]}),
    "pin_v2": ("ok", {}),
    "pin_v2_forcing_pcie": ("524", {"EINVAL": [T26, T252, SKEWED], "801": [DMABUF]}),
    "pin_v2_with_an_unknown_flag": ("ok", {"EINVAL": [SKEWED]}),
    "pin_from_a_thread": ("ok", {}),
    "info_of_an_odd_pin": ("(0, 131072, 65536)", {"(0, 69632, 4096)": [DMABUF], "EINVAL": UNROUNDED}),
    "mapped_in_the_info": ("[False, True, False]", {}),
    "old_info_call": ("ok", {"EBADF": [DMABUF]}),
    "map_at_512": ("EINVAL", {}),
    "map_at_4096": ("EINVAL", {"ok": [DMABUF]}),
    "map_nothing": ("EINVAL", {}),
    "map_less": ("ok", {}),
    "map_more": ("EINVAL", {}),
    "map_write_combined": ("ok", {}),
    "map_cached": NO_SUCH_TYPE,
    "map_device": NO_SUCH_TYPE,
    "map_with_an_unknown_flag": ("EINVAL", {}),
    "map_twice": ("EAGAIN", {}),
    "map_again": ("ok", {}),
    "unmap_twice": ("EINVAL", {}),
    "copy_before_the_map": ("EINVAL", {}),
    "map_two_pins_in_a_page": ("['ok', 'EINVAL']", {"EINVAL": UNROUNDED}),
    "map_after_the_free": ("ok", {"EINVAL": TRADITIONAL}),
    "read_after_the_free": REVOKED_BY_FREE,
    "read_while_a_neighbour_keeps_the_block": ("old data", {}),
    "read_after_reuse": REVOKED_BY_FREE,
    "release_after_the_free": ("[False, 'ok', 'ok']", {"[True, 'ok', 'ok']": TRADITIONAL}),
    "read_after_the_unmap": ("SIGSEGV", {}),
    "read_after_the_unpin": REVOKED_BY_RELEASE,
    "read_after_the_close": REVOKED_BY_RELEASE,
    "read_in_a_fork": ("SIGSEGV", {"old data": [DMABUF]}),
    "map_in_a_fork": ("EACCES", {"ok": [DMABUF]}),
    "pin_through_a_passed_fd": ("EACCES", {"no fd": [DMABUF]}),
    "map_through_a_passed_fd": ("EACCES", {"no fd": [DMABUF]}),
    "pins_left_when_a_fork_closes_last": ("0", {"no fd": [DMABUF], "1": [P241]}),
}

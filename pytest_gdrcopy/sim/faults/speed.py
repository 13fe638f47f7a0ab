"""Faults that show in a copy's time, or to a running kernel."""

from typing import Any

from .fault import FABRIC, WRITE_COMBINED_GDRDRV, Fault, Place, Spec

_IDLE = Place("a GPU that is known to be idle", lambda f: not (f.container or f.busy or f.hidden_jobs))
_IDLE_ON_PCIE = Place("an idle GPU on PCIe", lambda f: _IDLE.fits(f) and f.architecture == "x86_64")
_IDLE_WITH_2_7 = Place("libgdrapi 2.7", lambda f: _IDLE_ON_PCIE.fits(f) and f.library_has("2.7"))


def _private(name: str, description: str, place: Place = _IDLE, **more: Any) -> Spec:
    return Spec(name, place, description, public=False, **more)


class SpeedFault(Fault):
    SLOW_LINK = Spec("slow-link", FABRIC, "the link between two GPUs is four times slower", needs_benchmarks=True)
    WRITE_COMBINING_LOST = Spec("write-combining-lost", WRITE_COMBINED_GDRDRV, "writes are uncached")
    LINK_OF_ONE_LANE = _private("link-of-one-lane", "the switch's uplink is 2.5 GT/s x1", _IDLE_ON_PCIE)
    LINK_TRAINED_DOWN = _private("link-trained-down", "the switch's uplink is at 8 GT/s", _IDLE_ON_PCIE, verdict="pass")
    PLATFORM_REORDERS = _private("platform-reorders", "a flag overtakes data in spite of a fence", verdict="pass")
    PLATFORM_TEARS = _private("platform-tears", "an 8-byte load is made in two halves", verdict="pass")
    SLOW_READS = _private("slow-reads", "the library's reads take 31 times as long")
    SLOW_LARGE_READS = _private("slow-large-reads", "the library's reads above 1 MiB take 5 times as long")
    SLOW_LARGE_WRITES = _private("slow-large-writes", "the library's writes above 256 KiB take 48 times as long")
    SLOW_UNALIGNED_WRITES = _private("slow-unaligned-writes", "the library's unaligned writes take 7 times as long")
    WRITES_COST_MORE = _private("writes-cost-more", "each of the library's writes takes 2 us more")
    WRITES_COST_A_LITTLE_MORE = _private("writes-cost-a-little-more", "each of the library's writes takes 300 ns more")
    SLOW_AT_TIMES = _private("slow-at-times", "every seventh of the library's writes takes 5 us more")
    READS_STALL_RARELY = _private("reads-stall-rarely", "every 400th of the library's reads takes 1 ms more")
    FIRST_COPY_IS_SLOW = _private("first-copy-is-slow", "the first copy after a map takes 300 us more")
    IDLE_WRITES_ARE_SLOW = _private("idle-writes-are-slow", "a write takes 300 us more after 15 ms without one")
    IDLE_READS_ARE_SLOW = _private("idle-reads-are-slow", "a read takes 300 us more after 15 ms without one")
    COPIES_SHARE_A_LOCK = _private("copies-share-a-lock", "a write waits while another thread reads")
    SLOW_TURNAROUND = _private("slow-turnaround", "a copy takes 5 us more if the last one went the other way")
    SLOW_ON_OTHER_THREADS = _private("slow-on-other-threads", "a copy takes 5 us more off the main thread")
    COPIES_WALK_A_LIST = _private("copies-walk-a-list", "a copy takes 10 ns more for each pin")
    AVX2_IS_SLOW = _private("avx2-is-slow", "a copy that may use AVX2 alone takes 5 us more", _IDLE_WITH_2_7)
    SSE_IS_PREFERRED = _private("sse-is-preferred", "a read by SSE4_1 or SSE takes 9 times as long", _IDLE_WITH_2_7)
    ALWAYS_FENCES = _private("always-fences", "a write is fenced whatever its flags", _IDLE_WITH_2_7)
    LATE_WRITES = _private("late-writes", "no fence follows a write of more than 8 bytes")
    FLAGS_ARE_HELD = _private("flags-are-held", "no fence follows a write of 8 bytes or fewer")
    LINES_ARE_UNFENCED = _private("lines-are-unfenced", "no fence follows a write of whole cache lines", _IDLE_ON_PCIE)
    STREAMS_ARE_HELD = _private("streams-are-held", "no fence follows a write that starts where the last one ended")
    BATCHES_END_UNFENCED = _private("batches-end-unfenced", "one unfenced write unfences the next", _IDLE_WITH_2_7)
    UNMAP_ENDS_FENCES = _private("unmap-ends-fences", "no fence follows a write, from an unmap until the next map")
    ZEROS_ARE_HELD = _private("zeros-are-held", "no fence follows a write of zeros")
    READS_OWN_WRITES = _private("reads-own-writes", "a read of what was written last gives that write's data")
    LOOPS_READ_AHEAD = _private("loops-read-ahead", "a block that has followed five polls running is not read again")
    RINGS_READ_AHEAD = _private("rings-read-ahead", "a block that follows the five before it is not read")
    FENCE_DOES_NOTHING = _private("fence-does-nothing", "gdr_copy_fence returns at once", _IDLE_WITH_2_7)
    FENCE_IS_LAZY = _private("fence-is-lazy", "gdr_copy_fence acts only after the library's writes", _IDLE_WITH_2_7)
    COPIES_RUN_BACKWARDS = _private("copies-run-backwards", "from 8 KiB, the second half goes first", _IDLE_ON_PCIE)
    TORN_WORDS = _private("torn-words", "the library moves 8 bytes as two halves")
    MIDDLE_TEARS = _private("middle-tears", "a copy of 4104 bytes is split at its middle")
    RAGGED_ENDS_TEAR = _private("ragged-ends-tear", "a copy of 12 bytes is made as two of 6", _IDLE_ON_PCIE)
    WRITES_ARE_WIDENED = _private("writes-are-widened", "a write of part of a word reads the word, and writes it all")
    LONG_WRITES_ARE_WIDENED = _private("long-writes-are-widened", "a write of over 256 KiB stores the next word again")
    WRITES_TOUCH_THE_PAGE = _private("writes-touch-the-page", "a write stores its page's first word again")
    READS_STORE_BACK = _private("reads-store-back", "a read after a write stores its first byte again")
    MAP_TOUCHES_THE_PAGE = _private("map-touches-the-page", "a map stores the buffer's first byte again")
    WRITES_TWICE = _private("writes-twice", "the library makes each write twice")

"""CuPy itself. On a node with it and GDRCopy: pytest -p gdrcopy --gdr-gpu=0 THIS_FILE"""

import struct

import cupy
import pytest


def test_a_cupy_array_is_read_and_written_by_both_protocols(gdr):
    array = cupy.arange(100, dtype=cupy.int32)
    cupy.cuda.Device().synchronize()

    class InterfaceOnly:
        __cuda_array_interface__ = array[5:7].__cuda_array_interface__

    with gdr.map(array[3:5]) as one, gdr.map(InterfaceOnly()) as two:
        assert one.read() + two.read() == struct.pack("4i", 3, 4, 5, 6)
        one.write(struct.pack("2i", -1, -2))
        assert array[2:6].tolist() == [2, -1, -2, 5]


def test_a_buffer_is_taken_without_a_copy(gdr, gpu_buffer):
    array = cupy.asarray(gpu_buffer)
    assert array.data.ptr == gpu_buffer.address
    gpu_buffer.write(b"\x01\x02")
    array[:2] += 10
    cupy.cuda.Device().synchronize()
    assert list(gpu_buffer.read(2)) == [11, 12]
    assert list(gdr.map(array[:2]).read()) == [11, 12]


@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("managed", lambda: cupy.ndarray(8, cupy.uint8, cupy.cuda.malloc_managed(8))),
        ("pool", lambda: cupy.ndarray(8, cupy.uint8, cupy.cuda.malloc_async(8))),
        ("not contiguous", lambda: cupy.empty(8)[::2]),
    ],
)
def test_memory_that_cannot_be_pinned_is_refused(gdr, reason, make):
    with pytest.raises(ValueError, match=reason):
        gdr.map(make())

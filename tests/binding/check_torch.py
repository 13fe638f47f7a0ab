"""PyTorch itself. On a node with it and GDRCopy: pytest -p gdrcopy --gdr-gpu=0 THIS_FILE"""

import gc

import pytest
import torch

from pytest_gdrcopy.testing import pattern


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float8_e4m3fn, torch.float64], ids=str)
@pytest.mark.parametrize("count", [3, 700_001])
def test_a_slice_of_a_tensor_is_read_and_written(gdr, dtype, count):
    whole = torch.zeros((count + 2) * dtype.itemsize, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    with gdr.map(whole.view(dtype)[1:-1]) as mapping:
        mapping.write(data := pattern(mapping.size))
        assert whole.cpu().numpy().tobytes() == bytes(dtype.itemsize) + data + bytes(dtype.itemsize)
        whole.fill_(7)
        torch.cuda.synchronize()
        assert mapping.read() == b"\x07" * count * dtype.itemsize


def test_small_tensors_share_pins(gdr):
    tensors = [torch.full((4,), n, dtype=torch.uint8, device="cuda") for n in range(64)]
    torch.cuda.synchronize()
    assert [gdr.map(tensor).read() for tensor in tensors] == [bytes([n] * 4) for n in range(64)]
    assert len(gdr.pins) <= len({tensor.data_ptr() // 4096 for tensor in tensors}) < 64


def test_a_tensor_lives_until_the_unmap(gdr):
    gc.collect()
    before = torch.cuda.memory_allocated()
    mapping = gdr.map(torch.empty(4096, dtype=torch.uint8, device="cuda"))
    assert torch.cuda.memory_allocated() == before + 4096
    mapping.unmap()
    assert torch.cuda.memory_allocated() == before


def test_a_tensor_is_pinned(gdr):
    tensor = torch.empty(100, device="cuda")
    with gdr.pin(tensor) as pin:
        assert (pin.address, pin.size) == (tensor.data_ptr(), 400)


def test_a_buffer_is_taken_without_a_copy(gdr_mapping, gpu_buffer):
    tensor = torch.as_tensor(gpu_buffer, device="cuda")
    assert tensor.data_ptr() == gpu_buffer.address
    gdr_mapping.write(b"\x01\x02")
    tensor[:2] += 10
    torch.cuda.synchronize()
    assert list(gdr_mapping.read(2)) == [11, 12]


@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("not contiguous", lambda: torch.empty(4, 4, device="cuda").T),
        ("host memory", lambda: torch.empty(4)),
        ("host memory", lambda: torch.empty(4).pin_memory()),
        ("empty", lambda: torch.empty(0, device="cuda")),
    ],
)
def test_memory_that_cannot_be_pinned_is_refused(gdr, reason, make):
    with pytest.raises(ValueError, match=reason):
        gdr.map(make())

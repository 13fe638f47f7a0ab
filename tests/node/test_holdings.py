import mmap

from pytest_gdrcopy import real_host as host


def test_a_mapping_of_the_device_is_held_until_it_is_gone(tmp_path, monkeypatch):
    device = tmp_path / "gdrdrv"
    device.write_bytes(bytes(4096))
    monkeypatch.setattr(host, "DEVICE_NODE", str(device))
    machine = host.RealHost()

    def kinds():
        return sorted(item.split()[0] for item in machine.holdings())

    assert kinds() == kinds() == []
    with device.open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 4096)  # which keeps an fd of its own
    assert kinds() == kinds() == ["fd", "mapping"]
    mapping.close()
    assert kinds() == []

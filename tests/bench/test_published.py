import pytest

from pytest_gdrcopy.bench.table import tabulate
from pytest_gdrcopy.results.facts import GpuFacts
from pytest_gdrcopy.results.figures import ALL_GPUS_WRITE, MEASUREMENTS, READ, THREADS_WRITE, WRITE
from pytest_gdrcopy.results.measurements import Measurement
from pytest_gdrcopy.results.published import in_context, link_gb_per_s

H200 = GpuFacts(0, compute_capability="9.0", pcie_link="2.5 GT/s x16", pcie_link_max="32.0 GT/s x16")


def row(name, size, median_ns, mapping_type="wc"):
    return Measurement(
        node="n", name=name, size=size, median_ns=median_ns, simulated=False, gpu=0, mapping_type=mapping_type
    )


@pytest.mark.parametrize(
    ("link", "rate"),
    [("5.0 GT/s x8", 4), ("16.0 GT/s x16", 31.5), ("64.0 GT/s x16", 121), ("Unknown x0", None), (None, None)],
)
def test_a_links_rate(link, rate):
    assert link_gb_per_s(link) == pytest.approx(rate, abs=0.05)


def test_the_table_shows_the_nearest_figures_and_the_share_of_the_link():
    rows = [row(WRITE, 131072, 10_000), row(WRITE, 1 << 24, 2e6), row(READ, 1, 1080), row(READ, 4096, 4000)]
    rows += [row(THREADS_WRITE[1], 131072, 10_000), row(ALL_GPUS_WRITE, 131072, 20_000)]
    assert [line.strip() for line in tabulate(rows, [H200])][-3:] == [
        "while all GPUs are written at once: 6,250 MiB/s, 50% of its rate alone",
        "write of 128 KiB: 12,500 MiB/s, 21% of the link's rate (published: H800 18,578 MiB/s, H20 17,994 MiB/s)",
        "read of 1 B: 1.08 us (published: B200 1.16 us, V100-SXM2 907 ns)",
    ]


def test_a_cached_mapping_is_not_held_against_pcie():
    (context,) = in_context(H200, [row(READ, 131072, 5000, "cache")])
    assert ([each.gpu for each in context.nearest], context.link_share) == (["V100 on POWER9"], None)


def test_a_policy_from_before_a_measurement_existed_does_not_match_it():
    assert [name for name in MEASUREMENTS if name.startswith(("gdr_copy_", "cuMemcpy", "ping_pong"))] == [
        *(WRITE, READ, "cuMemcpy_H2D", "cuMemcpy_D2H", "ping_pong", "ping_pong_host")
    ]

import re
from html.parser import HTMLParser

import pytest

from pytest_gdrcopy.reports.html.claims import claim_tables
from pytest_gdrcopy.reports.html.heat_maps import heat_maps
from pytest_gdrcopy.reports.html.performance import copies, costs
from pytest_gdrcopy.reports.html.run_page import run_page

from . import builders as b
from .full_size import full_size_report


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.lasttag != "style":
            self.text += data


def first_screen(report):
    return Page(run_page(report).partition("<nav>")[0]).text


def test_the_first_screen_has_the_verdict_the_node_and_what_to_do():
    text = first_screen(b.report(findings=[b.finding()]))
    for expected in "FAIL", "node01", "1 x NVIDIA H100", "gdrdrv is not loaded", "Run modprobe gdrdrv.":
        assert expected in text
    assert "SIMULATED" not in text
    assert "INCOMPLETE" not in text


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (b.report(b.node(simulated=True)), "PASS (SIMULATED)"),
        (b.report(complete=False), "INCONCLUSIVE (INCOMPLETE)"),
        (b.report(source="import", cases=[]), "IMPORTED"),
        (b.report(cases=[b.case(), b.case("waived", gpu=1)]), "Some failures are waived"),
        (b.report(cases=[b.case("failed")]), "Does not hold: Once GPU memory is freed"),
        (b.report(other_nodes=[b.node("node02")], cases=[b.case("failed", node="node02")]), "1 node: node02"),
    ],
)
def test_the_first_screen_hides_no_caveat(report, expected):
    assert expected in first_screen(report)


def test_a_finding_explains_the_case_that_showed_it():
    failed = b.case("failed")
    text = first_screen(b.report(cases=[failed], findings=[b.finding(case=failed["id"], remedy="Upgrade.")]))
    assert "Upgrade." in text
    assert "Does not hold" not in text


def test_the_page_has_every_section_and_needs_no_network():
    html = run_page(b.busy_report())
    page = Page(html)
    anchors = {f"#{value}" for name, value in page.attributes if name == "id"}
    links = {value for name, value in page.attributes if name.endswith(("href", "src"))}
    sections = "hardware claims failures consumers findings rules waivers performance reproduce"
    assert links == {f"#{section}" for section in sections.split()} <= anchors
    assert "svg" in page.tags
    assert not re.search(r"<script|<link|<img|<\?xml|@import|url\(", html)


def test_text_from_a_node_stays_text():
    markup = '"></td></title></style><marquee onstart=x>{{ 7 * 7 }}'
    page = Page(run_page(b.busy_report(text=markup)))
    assert "marquee" not in page.tags
    assert "onstart" not in dict(page.attributes)
    assert markup in page.text


def test_a_cell_shows_the_gravest_case_and_a_case_with_no_flavor_spans_them_all():
    cases = [
        *(b.case(outcome, "t.py::a") for outcome in ("passed", "failed", "not_applicable")),
        b.case("passed", "t.py::a", flavor="dmabuf"),
        b.case("not_applicable", "t.py::a", gpu=1),
        b.case("passed", "t.py::b", flavor=None),
    ]
    (table,) = claim_tables(b.report(cases=cases))
    assert (table.headings, table.gpus) == ([("dmabuf", 1), ("gdrdrv", 2)], [0, 0, 1])
    assert [row.cells for row in table.topics["t"]] == [
        ["passed", "failed", "not_applicable"],
        ["passed", "passed", None],
    ]


def test_a_wide_matrix_is_cut_to_fit_a_page():
    tables = claim_tables(b.report(cases=[b.case(gpu=gpu) for gpu in range(20)]))
    assert [len(table.gpus) for table in tables] == [16, 4]


def test_curves_stand_beside_cumemcpy_and_the_baseline():
    report = full_size_report("node01", gpus=2)
    unlabelled = {"flavor": None, "allocator": None, "mapping_type": None, "placement": None, "node": "log"}
    report["baseline_measurements"] = [row | unlabelled | {"median_ns": 5.0} for row in report["measurements"]]
    write, read = copies(report)
    assert [line.label for line in write.series][-2:] == ["cuMemcpy_H2D", "baseline"]
    assert set(write.series[-1].nanoseconds.values()) == {5.0}
    assert [row.crossover for row in (*write.rows, *read.rows)] == [256 << 10] * 2 + [4096] * 2
    assert {cost.baseline_ns for cost in costs(report)} == {5.0}
    assert {"gdr_pin_buffer", "ping_pong"} <= {cost.name for cost in costs(report)}
    assert "256 KiB" in Page(run_page(report)).text


def test_a_simulated_baseline_is_not_drawn_beside_hardware():
    report = b.report(measurements=[b.measurement()], baseline_measurements=[b.measurement(simulated=True)])
    assert len(copies(report)[0].series) == 1


@pytest.mark.parametrize("row", [{"size": 0}, {"size": 3}, {"size": 1, "median_ns": 1}, {"gpu": None, "flavor": None}])
def test_a_lone_measurement_is_shown(row):
    assert "gdr_copy_to_mapping" in Page(run_page(b.report(measurements=[b.measurement(**row)]))).text


def test_the_heat_map_shades_a_pair_against_its_own_class_of_link():
    def copy(gpu, peer):
        link = "local" if gpu == peer else "nvlink" if gpu // 2 == peer // 2 else "pcie"
        rate = {"local": 1300, "nvlink": 400, "pcie": 20}[link] / (2.5 if (gpu, peer) == (0, 1) else 1)
        return b.measurement("peer_read_memcpy", 10**9, 10**9 / rate, gpu=gpu, peer_gpu=peer, link=link)

    report = b.report(measurements=[copy(gpu, peer) for gpu in range(4) for peer in range(4)])
    (heat_map,) = heat_maps(report["measurements"])
    assert {pair: cell.gb_per_s for pair, cell in heat_map.cells.items() if cell.shade} == {(0, 1): 160}
    assert '<td class="shade4" title="nvlink">160</td>' in run_page(report)

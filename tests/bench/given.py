"""The shapes and the idle node that these tests share."""

from pytest_gdrcopy.base.units import MIB
from pytest_gdrcopy.bench import controls
from pytest_gdrcopy.bench.shapes import large_shapes, small_shapes
from pytest_gdrcopy.case.target import Target
from pytest_gdrcopy.native.processor import Processor
from pytest_gdrcopy.options.settings import Settings
from pytest_gdrcopy.results.facts import Flavor, GpuFacts, LibraryFacts, NodeFacts

LENGTH = 9 * MIB
SHAPES = small_shapes(LENGTH) + large_shapes(LENGTH, each_alignment_to=MIB)


def controls_for(other_processes=0):
    node = NodeFacts("n", library=LibraryFacts("", "2.6", routines={"write 64": "MOVDIR64B", "write 32": "AVX2"}))
    flavor = Flavor("gdrdrv", "gdrdrv", mapping_type="wc")
    target = Target(node, GpuFacts(0, other_processes=other_processes), flavor, Settings(level="extended"))
    return controls.Controls(target, None, Processor(), None)

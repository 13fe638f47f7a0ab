"""What the cases across nodes need of a node."""

from pytest_gdrcopy.markers import Requirement
from pytest_gdrcopy.requirements import FABRIC

# A node with no fabric must take part, or one that has dropped out of its rack would pass as "not applicable".
FABRIC_IF_ANY = Requirement("a working fabric, if it has one", lambda target: True, FABRIC.blocked_by)

"""Faults of memory that processes share."""

from .aim import Aim

AIMS = [
    Aim(
        "import-is-a-copy",
        "fabric",
        "import-broken",
        "test_shared_memory_carries_data_both_ways test_a_shared_pool_carries_data_both_ways",
    ),
    Aim(
        "import-holds-nothing",
        "fabric",
        "import-broken",
        "test_an_import_outlives_the_exporters_free test_an_import_outlives_the_exporter",
    ),
]

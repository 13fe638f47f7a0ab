"""The entry point. Every pytest run loads it, so until `-p gdrcopy` asks, it only declares options."""

import pytest

from .options import OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gdrcopy", "GDRCopy conformance (with -p gdrcopy; each is also an ini key)")
    for name, (metavar, meaning) in OPTIONS.items():
        key = f"gdr_{name.replace('-', '_')}"
        if metavar:
            group.addoption(f"--gdr-{name}", metavar=metavar, help=meaning)
            parser.addini(key, f"see --gdr-{name}")
        else:
            group.addoption(f"--gdr-{name}", action="store_const", const=True, help=meaning)
            parser.addini(key, f"see --gdr-{name}", type="bool")


def pytest_configure(config: pytest.Config) -> None:
    asked = "gdrcopy" in map(str.strip, config.option.plugins) or "gdrcopy" in getattr(config, "workerinput", ())
    if asked:
        from .importing import check_install, rewrite_only_the_cases

        check_install()
        rewrite_only_the_cases()
        from .startup import activate

        activate(config)
    elif given := [name for name in OPTIONS if config.getoption(f"--gdr-{name}") is not None]:
        raise pytest.UsageError(f"--gdr-{given[0]} does nothing without `-p gdrcopy`")

"""On every rank but 0: no output, no files, and exit status 0. Launchers mishandle ranks whose statuses differ."""

import io
import sys
from collections.abc import Generator

import pytest

# On a shared file system, these would overwrite rank 0's.
_FILE_OPTIONS = "xmlpath", "log_file", "htmlpath", "benchmark_json", "benchmark_save", "benchmark_autosave"


class Quiet:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._terminal = pytest.TerminalReporter(config, io.StringIO())
        for name in _FILE_OPTIONS:
            if hasattr(config.option, name):
                setattr(config.option, name, None)

    def pytest_plugin_registered(self, plugin: object, plugin_name: str) -> None:
        if plugin_name == "terminalreporter" and plugin is not self._terminal:
            self._config.pluginmanager.unregister(plugin)
            self._config.pluginmanager.register(self._terminal, plugin_name)

    def pytest_internalerror(self, excrepr: object) -> None:
        print(excrepr, file=sys.stderr)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        yield
        session.exitstatus = pytest.ExitCode.OK

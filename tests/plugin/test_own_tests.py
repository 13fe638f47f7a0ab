"""What engineers do with the fixtures: debug, measure, and cover their own code."""

import os
import pty
import select

import pytest

from ..running import ENVIRONMENT, PYTEST, run_suite

SIM = "--gdr-sim=persistent"


def at_a_terminal(folder, arguments, replies):
    """Run pytest in the foreground of a new terminal, and answer each of the debugger's prompts."""
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(folder)
        os.execve(PYTEST[0], [*PYTEST, *arguments], ENVIRONMENT)
    output, answered = b"", 0
    try:
        while select.select([terminal], [], [], 120)[0]:
            output += os.read(terminal, 65536)
            if output.count(b"(Pdb) ") > answered:
                os.write(terminal, f"{replies[answered]}\n".encode())
                answered += 1
    except OSError:  # how a terminal says that its last user has gone
        pass
    os.close(terminal)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), output.decode()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("stop", "options", "status"), [("breakpoint()", [], 0), ("assert False", ["--pdb"], 1)])
def test_the_debugger_has_a_prompt_in_the_test_and_no_time_limit(tmp_path, stop, options, status):
    (tmp_path / "test_it.py").write_text(
        f"def test_it(gdr, gpu):\n    mapping = gdr.pin(gpu.allocate(4096)).map()\n    mapping.write(b'alive')\n"
        f"    {stop}\n    pass\ndef test_next(gdr): pass\n"
    )
    replies = "import time; time.sleep(2.5)", "p bytes(mapping.read(5)).upper()", "continue"
    ended, output = at_a_terminal(tmp_path, [SIM, "test_it.py", "--gdr-timeout=2", *options], replies)
    assert (ended, "b'ALIVE'" in output, "timed out" in output) == (status, True, False), output


def test_coverage_sees_the_worker(tmp_path):
    (tmp_path / "mine.py").write_text("def used():\n    return 1\ndef unused():\n    return 2\n")
    (tmp_path / "test_it.py").write_text("import mine\ndef test_it(gdr): assert mine.used()\n")
    result = run_suite(tmp_path, SIM, "test_it.py", "--cov=mine", "--cov-report=term-missing")
    assert ["mine.py", "4", "1", "75%", "4"] in map(str.split, result.output.splitlines()), result


def test_each_process_logs_its_steps_and_calls(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(gdr, gdr_peer): gdr_peer.gdr.close()\n")
    output = run_suite(tmp_path, SIM, "test_it.py", "--log-cli-level=debug").output
    lines = output.splitlines()
    assert any("[worker of gpu0-persistent" in line and "running test_it.py::test_it" in line for line in lines), output
    assert any("[peer of gpu0-persistent" in line and "gdr_close" in line for line in lines), output

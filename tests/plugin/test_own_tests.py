"""What engineers do with the fixtures: debug, measure, and cover their own code."""

import os
import pty
import select

import pytest

from ..running import ENVIRONMENT, PYTEST, run, run_suite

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
    result = run(tmp_path, PYTEST[0], "-p", "gdrcopy", SIM, "test_it.py", "--cov=mine", "--cov-report=term-missing")
    assert ["mine.py", "4", "1", "75%", "4"] in map(str.split, result.output.splitlines()), result


def test_each_process_logs_its_steps_and_calls(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(gdr, gdr_peer): gdr_peer.gdr.close()\n")
    output = run_suite(tmp_path, SIM, "test_it.py", "--log-cli-level=debug").output
    lines = output.splitlines()
    assert any("[worker of gpu0-persistent" in line and "running test_it.py::test_it" in line for line in lines), output
    assert any("[peer of gpu0-persistent" in line and "gdr_close" in line for line in lines), output


def test_a_buffer_takes_a_size_and_can_be_shared(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\nSIZES = [(4096, 4096), ('4MiB', 4 << 20), (-1, 0)]\n"
        "@pytest.mark.parametrize('gpu_buffer, size', SIZES, indirect=['gpu_buffer'])\n"
        "def test_size(gpu_buffer, gdr_mapping, size): assert gpu_buffer.size == gdr_mapping.size == size\n"
        "def test_shared(gdr, gdr_peer):\n"
        "    ours, theirs = gdr_peer.shared_buffer(4096)\n"
        "    gdr.pin(ours).map().write(b'ping', 8)\n"
        "    theirs.write(b'pong' + bytes(theirs.read(4, 8)))\n"
        "    assert ours.read(8) == b'pongping'\n"
    )
    result = run_suite(tmp_path, SIM, "test_it.py")
    refusals = [case["message"] for case in result.report["cases"] if case["outcome"] == "failed"]
    assert len(result.cases("passed")) == 5, result
    assert refusals == ["Failed: gpu_buffer takes a size, such as 4096 or '16MiB', not -1"] * 2


def test_an_error_that_cannot_be_pickled_comes_from_the_peer_as_text(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import threading, pytest\n"
        "class TwoParts(Exception):\n"
        "    def __init__(self, what, why): super().__init__(f'{what} {why}')\n"
        "def holds_a_lock(): raise ValueError('it broke', threading.Lock())\n"
        "def takes_two(): raise TwoParts('it', 'broke')\n"
        "def fails(): pytest.fail('it broke')\n"
        "@pytest.mark.parametrize('function', [holds_a_lock, takes_two, fails])\n"
        "def test_it(gdr_peer, function):\n"
        "    with pytest.raises(AssertionError, match='in the peer, .*it broke'): gdr_peer.call(function)\n"
        "    with pytest.raises(ValueError): gdr_peer.call(int, 'x')\n"
    )
    result = run_suite(tmp_path, SIM, "test_it.py")
    assert (result.status, len(result.cases("passed"))) == (0, 3), result


def test_a_benchmark_and_a_property_reach_the_report_the_limits_and_the_baseline(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import os, time\n"
        "def test_put(gdr, benchmark, record_property):\n"
        "    record_property('queue', 'deep')\n"
        "    benchmark.extra_info['size'] = 64\n"
        "    benchmark.pedantic(time.sleep, [float(os.environ['NAP'])], rounds=5)\n"
    )
    (tmp_path / "policy.toml").write_text('[[limit]]\nmeasurement = "user:test_put"\nmax_time = "1 s"\n')
    first = run_suite(tmp_path, SIM, "test_it.py", NAP="0")
    (row,) = first.report["measurements"]
    assert (row["name"], row["size"], row["gpu"], row["samples"]) == ("user:test_put", 64, 0, 5)
    assert first.case("test_put")["properties"] == {"queue": "deep"}
    page = (tmp_path / "out/report.html").read_text()
    assert "test_put" in page and "deep" in page

    (tmp_path / "out").rename(tmp_path / "before")
    slower = run_suite(tmp_path, SIM, "test_it.py", "--gdr-baseline=before", "--gdr-policy=policy.toml", NAP="0.2")
    rules = {rule["id"]: rule["outcome"] for rule in slower.report["rules"]}
    assert rules == {"policy::limit[user:test_put]": "not_applicable", "baseline::user:test_put": "failed"}, slower


def test_a_warning_of_a_module_that_only_the_worker_has(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys, types, warnings\n"
        "def test_it(gdr):\n"
        "    made = sys.modules['made'] = types.ModuleType('made')\n"
        "    exec('class Odd(FutureWarning): pass', vars(made))\n"
        "    warnings.warn('take care', made.Odd)\n"
    )
    result = run_suite(tmp_path, SIM, "test_it.py")
    assert result.status == 0 and "FutureWarning: take care" in result.output, result


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_debuggers_on_two_gpus_take_turns(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.gdr_parallel\ndef test_it(gdr, gdr_target):\n    breakpoint()\n    pass\n"
    )
    replies = ["p 'on gpu' + str(gdr_target.gpu.ordinal)", "continue"] * 2
    arguments = "--gdr-sim=fabric", "--gdr-gpu=0,1", "--gdr-jobs=2", "test_it.py"
    ended, output = at_a_terminal(tmp_path, arguments, replies)
    assert (ended, "on gpu0" in output, "on gpu1" in output) == (0, True, True), output


def test_only_a_parameter_of_that_very_name_chooses_the_allocator(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "from pytest_gdrcopy.cuda import Allocator\n"
        "@pytest.mark.parametrize(argnames='gpu_allocator', argvalues=[Allocator.VMM])\n"
        "def test_once(gpu_buffer): assert gpu_buffer.size\n"
        "@pytest.mark.parametrize('my_gpu_allocator', [0])\n"
        "def test_twice(gpu_buffer, my_gpu_allocator): assert gpu_buffer.size\n"
    )
    assert len(run_suite(tmp_path, SIM, "test_it.py").cases("passed")) == 3

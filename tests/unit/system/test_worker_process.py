import os
import signal

import pytest

from mpiseq.errors import InputError, ToolError
from mpiseq.system.worker_process import WorkerProcess


@pytest.fixture
def worker(tmp_path):
    worker = WorkerProcess(tmp_path)
    yield worker
    worker.close()


def test_one_child_serves_all_calls_in_its_folder(worker, tmp_path):
    assert worker.run("os:getpid") == worker.run("os:getpid") != os.getpid()
    assert worker.run("os:getcwd") == worker.run("tempfile:gettempdir") == str(tmp_path)


def test_large_values_pass_and_printing_does_no_harm(worker):
    assert worker.run("os:write", 1, b"noise") == 5
    assert worker.run("builtins:bytes.upper", b"a" * 1_000_000) == b"A" * 1_000_000


def test_a_crash_is_reported_with_the_last_words_and_the_next_call_works(worker):
    first = worker.run("os:getpid")
    worker.run("os:write", 2, b"last words\n")
    with pytest.raises(ToolError, match=r"killed by SIGKILL\s+last words"):
        worker.run("os:kill", first, signal.SIGKILL)
    assert worker.run("os:getpid") != first


def test_an_unexpected_exception_is_a_tool_error(worker):
    with pytest.raises(ToolError, match="ValueError: invalid literal"):
        worker.run("builtins:int", "x")


def test_an_expected_failure_keeps_its_class(worker):
    with pytest.raises(InputError, match=r"^bad file$"):
        worker.run("builtins:exec", "from mpiseq.errors import InputError; raise InputError('bad file')")


def test_a_child_that_cannot_start_is_reported(tmp_path):
    with pytest.raises(ToolError, match="No module named 'absent_module'"):
        WorkerProcess(tmp_path, preload="absent_module").run("builtins:len", bytes(1_000_000))


def test_a_child_that_died_between_tasks_is_replaced(worker):
    first = worker.start()
    first.kill()
    first.wait()
    assert worker.run("os:getpid") != first.pid

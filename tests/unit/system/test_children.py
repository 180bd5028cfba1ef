"""What a command leaves running cannot change its output afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import DEVNULL

import pytest

from mpiseq.errors import ToolError
from mpiseq.system import children, stragglers
from tests.helpers.jobs import is_alive, wait_for


def run(code, output):
    children.run_tool(["bash", "-c", code, "-", output], output=output, stdout=DEVNULL)


@pytest.mark.parametrize(
    "code",
    [
        'echo whole > >(exec >"$1"; sleep .2; cat)',
        ': >"$1"; (sleep .2; echo whole >>"$1") &',
        """setsid sh -c 'sleep .2; echo whole' >"$1" &""",
    ],
)
def test_a_writer_in_the_background_is_awaited(code, tmp_path):
    run(code, tmp_path / "out")
    assert (tmp_path / "out").read_text() == "whole\n"


def test_a_writer_is_awaited_for_long_and_a_bystander_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(stragglers, "SECONDS_TO_OPEN", 0.01)
    run('sleep 1000 & idle=$!; (sleep .3; exec sh -c "sleep .3; echo $idle" >"$1") &', tmp_path / "out")
    wait_for(lambda: not is_alive(int((tmp_path / "out").read_text())))


def test_a_timeout_among_the_writers_is_a_failure(tmp_path):
    output = tmp_path / "out"
    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_ident).result()
        running = pool.submit(
            run, 'exec >"$1"; (while kill -0 $$; do :; done; echo half; sleep 999) &', output
        )
        wait_for(lambda: output.exists() and output.read_text())
        children.kill_children_of(thread)
        with pytest.raises(ToolError, match="SIGKILL"):
            running.result()

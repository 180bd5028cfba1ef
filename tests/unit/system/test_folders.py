"""Removing a folder that a stopped task still writes to."""

import contextlib
import tempfile
import threading

from mpiseq.system import folders


def test_a_folder_goes_though_a_task_keeps_adding_to_it(tmp_path):
    scratch, is_busy, is_over = tmp_path / "scratch", threading.Event(), threading.Event()
    scratch.mkdir()

    def add():
        with contextlib.suppress(FileNotFoundError):
            for number in range(100_000):
                tempfile.mkdtemp(dir=scratch)
                if number == 100:
                    is_busy.set()
                if is_over.is_set():
                    return

    task = threading.Thread(target=add)
    task.start()
    is_busy.wait()
    folders.remove_while_in_use(scratch)
    is_over.set()
    task.join()
    assert not list(tmp_path.iterdir())

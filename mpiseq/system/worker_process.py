"""A Python child that lives across tasks and runs functions by name.

It is for native code that holds the GIL, keeps global state or may crash. This module is also the child's
main program, so it imports little.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mpiseq.errors import MpiseqError
from mpiseq.system.children import child, tool_failure


class WorkerProcess:
    """Runs in `folder`, which is also its TMPDIR. It starts when needed, and again after a failure.

    Use it from one thread.
    """

    def __init__(self, folder: Path, preload: str | None = None) -> None:
        """`preload` names a module that the child imports as soon as it starts."""
        self.folder = folder.absolute()
        self._command = [sys.executable, "-m", __name__, *([preload] if preload else [])]
        self._resources = contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        """Start the child unless it is running. Does not wait for it."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
            self._stderr = self._resources.enter_context(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
            self._process = self._resources.enter_context(
                child(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._stderr,
                    cwd=self.folder,
                    env={**os.environ, "PYTHONPATH": search_path, "TMPDIR": str(self.folder)},
                )
            )
        return self._process

    def run(self, function: str, *arguments: object) -> Any:
        """The result of `package.module:function`. Arguments and result are pickled.

        An MpiseqError is raised again here. Any other failure raises ToolError. Either ends the child,
        whose state can no longer be trusted.
        """
        process = self.start()
        assert process.stdin and process.stdout
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            result, error = None, tool_failure([function], process.wait(), self._stderr)
        except BaseException:
            self.close()  # Its answer must not reach the next request.
            raise
        if error:
            self.close()
            raise error
        return result

    def close(self) -> None:
        self._process = None
        with contextlib.suppress(BrokenPipeError):  # A request that the child never read.
            self._resources.close()


def _serve(preload: list[str]) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the functions print must not mix with the answers.
    for module in preload:
        pkgutil.resolve_name(module)
    while True:
        try:
            function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer = pickle.dumps((pkgutil.resolve_name(function)(*arguments), None))
        except MpiseqError as error:
            answer = pickle.dumps((None, error))
        except Exception as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
            os._exit(1)  # Without waiting for any thread that the function left behind.
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1:])

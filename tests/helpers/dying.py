"""`mpiseq`, killed just before its Nth change to OUT: a line of the checkpoint, or a name given or taken.

DIE_AT is N. If the job ends first, logs/moments lists all those changes.
"""

import os
import signal
import sys
from pathlib import Path

from mpiseq import cli
from mpiseq.engine.checkpoint import Checkpoint

OUT = Path(sys.argv[sys.argv.index("-o") + 1])
moments = []


def note(moment):
    if len(moments) == int(os.environ["DIE_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)
    moments.append(moment)


def audit(event, arguments):
    path = event in ("os.rename", "os.remove") and Path(os.fsdecode(arguments[0]))
    if path and path.parent == OUT and path.exists():
        note(f"{event} {path.name}")


def write(self, line, write=Checkpoint._write):
    note(line[:60].decode(errors="replace").replace("\n", " "))
    write(self, line)


def close(self, close=Checkpoint.close):
    (OUT / "logs" / "moments").write_text("".join(f"{moment}\n" for moment in moments))
    close(self)


if __name__ == "__main__":
    Checkpoint._write, Checkpoint.close = write, close
    sys.addaudithook(audit)
    cli.main()

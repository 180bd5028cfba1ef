"""Show how far the job in a folder has come.

Exit status: 0 complete, 1 failed, 2 not an output folder, 3 queued, 4 running, 5 lost, 75 stopped.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from mpiseq.launch.survey import EXIT_STATUS, finished_tasks, survey
from mpiseq.report.overview import as_text, overview

# Waits grow, to spare Slurm's controller.
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--wait", action="store_true", help="for the end, through relaunches and requeues")
    parser.add_argument("--json", action="store_true", help="for programs")


def main(arguments: argparse.Namespace) -> int:
    found, pause = survey(arguments.out), _FIRST_PAUSE
    if arguments.wait and not found.is_final:
        print(f"{found.state}; waiting for the end", file=sys.stderr, flush=True)
        while not found.is_final:
            time.sleep(pause)
            found, pause = survey(arguments.out), min(_LONGEST_PAUSE, pause * 1.1)
    view = overview(found, finished_tasks(arguments.out))
    print(json.dumps(view, indent=1) if arguments.json else as_text(view).encode(errors="replace").decode())
    return EXIT_STATUS[found.state]

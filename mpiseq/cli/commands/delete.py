"""End the job in a folder, and remove its intermediate files.

Results and logs stay. The same command as before makes the results that are missing.
"""

import argparse
from pathlib import Path

from mpiseq.launch.deletion import end_job, remove_intermediates


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT")


def main(arguments: argparse.Namespace) -> int:
    if ended := end_job(arguments.out):
        print(ended, flush=True)
    print(f"Removed {remove_intermediates(arguments.out) / 1e6:,.1f} MB of intermediate files.")
    return 0

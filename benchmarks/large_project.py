"""Judging a large project and showing its report. The samples copy a finished one, with made-up genomes in trios."""

import argparse
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.genotypes import Population
from benchmarks.tables import markdown_table
from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.formats.pedigree import UNKNOWN, Person
from mpiseq.options import values
from mpiseq.report import page, run_json
from mpiseq.report.checks.limits import CheckOptions
from mpiseq.report.checks.project import FINGERPRINT, judge, with_checks
from mpiseq.report.checks.verdicts import Declared, overall

_SITES, _SPACING = 120_000, 200
"""About as dense as in a thousand humans, and enough to fill a fingerprint."""
_SWAPPED_TRIOS = 50
"""One in so many has the wrong child."""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_project", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="of a finished run")
    parser.add_argument("report", type=Path, metavar="HTML", help="where to write the report")
    parser.add_argument("--samples", type=values.at_least(2), default=1000, help="default: %(default)s")
    options = parser.parse_args(arguments)
    model = Ledger(options.out / FILE_NAME).finished(next(iter(run_json.read(options.out)["samples"])))
    assert model
    people = [person for person, _ in zip(_trios(), range(options.samples), strict=False)]
    finished = {
        person.name: {**model, "notes": {FINGERPRINT: {"reference": "", "sites": sites}}}
        for person, sites in people
    }
    start = time.process_time()
    judgement = judge(
        finished, dict.fromkeys(finished, Declared()), CheckOptions(), [], [p for p, _ in people]
    )
    judged = time.process_time()
    report = page.Report(
        with_checks(finished, judgement.checks), ["run"], {}, [], identities=judgement.identities
    )
    size = options.report.write_bytes(page.render(report))
    rows = [
        ["Judging, CPU s", f"{judged - start:.1f}"],
        ["Rendering, CPU s", f"{time.process_time() - judged:.1f}"],
        ["Samples that fail", str(sum(overall(own) == "fail" for own in judgement.checks.values()))],
        ["Report, MB", f"{size / 1e6:.1f}"],
        *([f"{name}, MB", f"{len(content) / 1e6:.1f}"] for name, content in judgement.files.items()),
        ["A sample in the checkpoint, kB", f"{len(json.dumps(next(iter(finished.values())))) / 1e3:.0f}"],
    ]
    print(markdown_table([["Figure", f"{options.samples:,} samples"], *rows]))
    return 0


def _trios() -> Iterator[tuple[Person, str]]:
    people = Population(1, _SITES, _SPACING)
    for family in map(str, range(1, sys.maxsize)):
        father, mother = people.person(), people.person()
        child = people.child(father, mother) if int(family) % _SWAPPED_TRIOS else people.person()
        parents = f"father{family}", f"mother{family}"
        rows = (parents[0], None, None), (parents[1], None, None), (f"child{family}", *parents)
        for row, alleles in zip(rows, (father, mother, child), strict=True):
            yield Person(family, *row, UNKNOWN, 0), people.fingerprint(alleles).to_text()


if __name__ == "__main__":
    sys.exit(main())

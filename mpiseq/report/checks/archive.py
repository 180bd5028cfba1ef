"""The file of a project's fingerprints, by which later projects are compared with it."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from mpiseq.errors import InputError
from mpiseq.formats.text import stream_lines
from mpiseq.report.checks.verdicts import Declared
from mpiseq.report.run_json import FINGERPRINTS_NAME
from mpiseq.tools.qc.fingerprints import Fingerprint

VERSION: Final = 1


class Person(NamedTuple):
    """A sample, as far as it shows who it is."""

    name: str
    declared: Declared
    reference: str
    """Its digest."""
    fingerprint: str
    archive: str | None = None
    """The file that it is from, unless it is of this project."""

    @property
    def label(self) -> str:
        return f"{self.name} in {self.archive}" if self.archive else self.name


def archive_of(people: Iterable[Person]) -> bytes:
    """Each line stands alone, so such files can be joined with cat."""
    entries = (
        {
            "format_version": VERSION,
            "sample": person.name,
            "patient": person.declared.patient,
            "is_tumour": person.declared.is_tumour,
            "reference": person.reference,
            "fingerprint": person.fingerprint,
        }
        for person in people
    )
    return gzip.compress("".join(f"{json.dumps(entry)}\n" for entry in entries).encode(), 1, mtime=0)


def read_archive(path: Path, shown_as: str) -> Iterator[Person]:
    lines = ((number, line) for number, line in enumerate(stream_lines(path), 1) if line.strip())
    for number, line in lines:
        try:
            entry = json.loads(line)
            if entry["format_version"] > VERSION:
                raise InputError(f"{shown_as} was written by a later mpiseq. Upgrade, or leave it out.")
            Fingerprint.from_text(entry["fingerprint"])
            declared = Declared(
                entry["patient"] and str(entry["patient"]), is_tumour=bool(entry["is_tumour"])
            )
            yield Person(
                str(entry["sample"]), declared, str(entry["reference"]), entry["fingerprint"], shown_as
            )
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{shown_as}, line {number} is not a sample's fingerprint. Give the {FINGERPRINTS_NAME} of another "
                "project, unchanged."
            ) from None

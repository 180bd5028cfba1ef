"""Calling regions with the haplotype caller."""

import pytest

from mpiseq.tools.callers import CallerOptions, make_caller
from tests.helpers.calling import (
    load,
    open_reference,
    random_bases,
    region,
    rows,
    whole,
    write_reference,
)

BASES = random_bases(1, 400)


def start(reference, **options):
    return make_caller(CallerOptions("haplotype", **options), reference, reference.fasta.parent)


def call(reference, records, ploidy=2, **options):
    caller = start(reference, **options)
    return rows(caller.call(region(records, whole(reference), ploidy, padding=caller.padding)))


def call_in_pieces(caller, records, cores, called=None):
    tasks = (region(records, [core], padding=caller.padding, called=called) for core in cores)
    return rows(*map(caller.call, tasks))


def fields(row):
    info = dict(entry.split("=") for entry in row[7].split(";"))
    return info | dict(zip(row[8].split(":"), row[9].split(":"), strict=True))


def save(path, caller, lines, sample="S"):
    path.write_text(caller.header(sample).decode() + "".join("\t".join(line) + "\n" for line in lines))
    return path


@pytest.fixture
def plain(tmp_path):
    return write_reference(tmp_path, {"c": BASES})


@pytest.fixture(scope="module")
def deep(data):
    folder = data / "na12878-wgs"
    return open_reference(folder / "ref.fa"), load(folder / "steps/markdup.bam")

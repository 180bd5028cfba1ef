"""Calling regions with the haplotype caller."""

import pytest

from mpiseq.simulation import genome
from mpiseq.tools.callers import CallerOptions, make_caller
from tests.helpers.calling import (
    header_of,
    load,
    open_reference,
    other,
    random_bases,
    region,
    rows,
    whole,
    write_reference,
)
from tests.helpers.support import sam

BASES = random_bases(1, 400)


def with_snp(bases, at, base=None):
    return bases[:at] + (base or other(bases[at])) + bases[at + 1 :]


def spanning(count, haplotype, cigar="100M", length=100):
    return count, "c", 150, cigar, haplotype[150 : 150 + length]


def reverse_complement(bases):
    return genome.reverse_complement(bases.encode()).decode()


def pairs(name, count, first, second):
    """SAM lines of a forward and a reverse read, each a start, a CIGAR and bases."""
    return [
        f"{name}{n} {flag} c {at + 1} 60 {cigar} = {mate[0] + 1} 0 {bases} {'I' * len(bases)}"
        for flag, (at, cigar, bases), mate in [(99, first, second), (147, second, first)]
        for n in range(count)
    ]


def sorted_records(reference, *lines):
    return sam(header_of(reference), *sorted(lines, key=lambda line: int(line.split()[3])))


def passing(lines):
    return [(int(line[1]), fields(line)["GT"]) for line in lines if line[6] == "PASS"]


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

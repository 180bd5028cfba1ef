"""Building, reusing and converting indexes, against bwa's and bwa-mem2's."""

import random
import subprocess

import pytest

from mpiseq.errors import InputError
from mpiseq.reference import IndexKind, rows
from mpiseq.reference.layout import part
from tests.helpers import indexing as fixtures
from tests.helpers.indexing import (
    BWA,
    MEM2,
    assert_checksums,
    bases,
    contents,
    get,
    no_work,
    put_beside,
    write_fasta,
)
from tests.helpers.support import require

cache, settled, fasta = fixtures.cache, fixtures.settled, fixtures.fasta


def bwa_index(fasta, *options):
    subprocess.run([require("bwa"), "index", *options, fasta], check=True, capture_output=True)


@pytest.mark.parametrize("name", ["na12878-wgs/ref.fa", "human-chr20/ref.fa.gz"])
def test_the_built_index_is_the_one_bwa_mem2_builds(data, tmp_path, name):
    assert_checksums(data, name, get(data / name, MEM2, tmp_path))


@pytest.mark.parametrize("seed", range(60))
def test_building_and_converting_agree_with_bwa(tmp_path, monkeypatch, seed):
    """With pieces so small that the sentinel and the last row fall on every kind of edge."""
    monkeypatch.setattr(rows, "_PIECE_ROWS", 128)
    rng = random.Random(seed)
    length = rng.choice([1, 2, 16, 63, 64, 65, 128, 192, rng.randrange(1, 700), rng.randrange(1, 700)])
    unit = "".join(rng.choices(rng.choice(["ACGT", "ACGTNNNR", "A", "T", "AT"]), k=rng.choice([3, length])))
    sequence, cut = (unit * length)[:length], rng.randrange(length)
    contigs = {"one": sequence[:cut], "two": sequence[cut:]} if cut else {"one": sequence}
    fasta = write_fasta(tmp_path / "ref.fa", **contigs)

    built = {kind: get(fasta, kind, tmp_path / kind.value) for kind in IndexKind}
    from_bwa, from_mem2 = get(fasta, MEM2, tmp_path / BWA.value), get(fasta, BWA, tmp_path / MEM2.value)
    assert [index.origin for index in (*built.values(), from_bwa, from_mem2)] == ["built"] * 2 + [
        "converted"
    ] * 2
    assert contents(from_bwa.prefix, MEM2) == contents(built[MEM2].prefix, MEM2)
    bwa_index(fasta)
    assert contents(built[BWA].prefix, BWA) == contents(from_mem2.prefix, BWA) == contents(fasta, BWA)
    assert get(fasta, BWA).prefix == fasta


@pytest.mark.parametrize(("options", "suffix"), [([], ""), (["-6"], ".64")])
def test_a_users_bwa_index_is_reused_and_converted(tmp_path, settled, options, suffix):
    fasta = tmp_path / "ref.fa"
    fasta.write_text(f">one described\n{bases(1, 5000).lower()}NNnnNN\n>two\n{bases(2, 900)}\n")
    expected = contents(get(fasta, MEM2, tmp_path / "built").prefix, MEM2)
    bwa_index(fasta, *options)
    reused = get(fasta, BWA)
    assert (reused.origin, reused.prefix) == ("reused", part(fasta, suffix))
    assert get(fasta, BWA, progress=no_work) == reused
    converted = get(fasta, MEM2)
    assert converted.origin == "converted"
    assert contents(converted.prefix, MEM2) == expected


def test_a_users_bwa_mem2_index_is_reused_and_converted_through_a_link(fasta, tmp_path):
    put_beside(fasta, get(fasta, MEM2, tmp_path / "built"))
    link = tmp_path / "link.fa"
    link.symlink_to(fasta)
    assert get(link, MEM2).prefix == fasta
    converted = get(link, BWA)
    assert converted.origin == "converted"
    bwa_index(fasta)
    assert contents(converted.prefix, BWA) == contents(fasta, BWA)


def test_damage_between_the_spot_checks_stops_a_conversion(fasta):
    bwa_index(fasta)
    bwt = bytearray(part(fasta, ".bwt").read_bytes())
    at = next(at for at in range(40 + 32, len(bwt), 64) if bwt[at] != bwt[at + 1])
    bwt[at], bwt[at + 1] = bwt[at + 1], bwt[at]
    part(fasta, ".bwt").write_bytes(bwt)
    with pytest.raises(InputError, match="damaged"):
        get(fasta, MEM2)

"""Storing references, and building, reusing and converting their indexes."""

import gzip
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pysam
import pytest

from mpiseq.errors import InputError, ResourceError
from mpiseq.formats.contigs import Interval
from mpiseq.reference import IndexKind, ensure_index, prepare_reference
from mpiseq.reference.layout import part
from tests.helpers import indexing as fixtures
from tests.helpers.indexing import (
    BWA,
    MEM2,
    bases,
    contents,
    get,
    no_work,
    put_beside,
    quiet,
    write_fasta,
)

cache, settled, fasta = fixtures.cache, fixtures.settled, fixtures.fasta


def test_the_copy_has_the_fai_and_dictionary_that_samtools_makes(tmp_path):
    fasta = tmp_path / "ref.fa"
    fasta.write_text(f">HLA-A*01:01:01:01 3 kb\nacgtRn\n>b\n{bases(1, 120)}\n>c\n{bases(2, 131)}\n")
    reference = pickle.loads(pickle.dumps(prepare_reference(fasta, None, quiet)))
    assert reference.folder.parent == tmp_path / "ref.fa.mpiseq"
    pysam.faidx(str(reference.fasta), "--fai-idx", str(tmp_path / "expected.fai"))
    assert part(reference.fasta, ".fai").read_text() == (tmp_path / "expected.fai").read_text()
    expected = [line.split("\t")[:4] for line in pysam.samtools.dict("-H", str(fasta)).splitlines()]
    assert [
        line.split("\t") for line in reference.fasta.with_suffix(".dict").read_text().splitlines()[1:]
    ] == expected
    assert [f"M5:{contig.md5}" for contig in reference.contigs] == [fields[3] for fields in expected]
    assert reference.open().fetch(Interval(0, 0, 6)) == b"ACGTNN"
    assert reference.open().fetch(Interval(2, 50, 131)) == bases(2, 131)[50:].encode()


def test_one_folder_holds_each_genome_once_however_it_was_saved(tmp_path):
    plain = write_fasta(tmp_path / "a" / "ref.fa", one="ACGTN")
    renamed = write_fasta(tmp_path / "b" / "ref.fa", two="ACGTN")
    untidy = tmp_path / "ref.fa.gz"
    untidy.write_bytes(gzip.compress(b">one of two\r\nac\r\ngtn"))
    first, second, third = (
        prepare_reference(path, tmp_path / "all", quiet) for path in (plain, untidy, renamed)
    )
    assert (first.digest, first.folder) == (second.digest, second.folder)
    assert first.digest != third.digest
    assert third.fasta.read_text() == ">two\nACGTN\n"


def test_50000_scaffolds(tmp_path):
    scaffolds = {f"s{number}": bases(number, 12) for number in range(50_000)}
    reference = prepare_reference(write_fasta(tmp_path / "ref.fa", **scaffolds), None, quiet)
    index = ensure_index(reference, MEM2, threads=1, progress=quiet)
    assert part(index.prefix, ".ann").read_text().endswith("0 s49999 (null)\n599988 12 0\n")
    assert reference.open().fetch(Interval(49_999, 0, 12)) == scaffolds["s49999"].encode()


@pytest.mark.parametrize("kind", IndexKind)
def test_a_later_call_reads_no_sequence(fasta, kind, settled):
    first, second = get(fasta, kind), get(fasta, kind, progress=no_work)
    assert (first.origin, second.origin) == ("built", "reused")
    assert first.prefix == second.prefix
    assert first.size == sum(part(first.prefix, suffix).stat().st_size for suffix in kind.file_sizes(0))


def test_an_edit_that_keeps_size_and_time_gets_a_new_index(fasta):
    before, status = get(fasta, MEM2), fasta.stat()
    fasta.write_text(fasta.read_text().replace("ACG", "AGC", 1))
    os.utime(fasta, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = get(fasta, MEM2)
    assert after.origin == "built"
    assert contents(after.prefix, MEM2) != contents(before.prefix, MEM2)


def test_a_stamp_is_not_trusted_after_an_edit(fasta, settled):
    before = prepare_reference(fasta, None, quiet)
    fasta.write_text(fasta.read_text() + "A\n")
    assert prepare_reference(fasta, None, quiet).length == before.length + 1


def test_a_read_only_folder_is_left_alone(fasta, cache):
    fasta.parent.chmod(0o555)
    assert get(fasta, MEM2).prefix.is_relative_to(cache)
    assert list(fasta.parent.iterdir()) == [fasta]
    with pytest.raises(ResourceError, match="--index-dir"):
        get(fasta, MEM2, fasta.parent / "indexes")


def test_a_read_only_store_is_used_and_added_to_elsewhere(fasta, cache):
    built = get(fasta, MEM2)
    for folder in (fasta.parent, *filter(os.path.isdir, fasta.parent.rglob("*"))):
        folder.chmod(0o555)
    assert get(fasta, MEM2).prefix == built.prefix
    converted = get(fasta, BWA)
    assert converted.origin == "converted"
    assert converted.prefix.is_relative_to(cache)


def test_concurrent_jobs_build_once(fasta):
    with ThreadPoolExecutor(4) as pool:
        indexes = list(pool.map(get, [fasta] * 4, [MEM2] * 4))
    assert sorted(index.origin for index in indexes) == ["built", "reused", "reused", "reused"]


def test_a_killed_build_leaves_nothing_that_is_used(fasta, tmp_path):
    script = """if True:
        import os, pathlib, sys
        from mpiseq.reference import *
        def die(step, done, total):
            if step == "sorting suffixes":
                os.kill(os.getpid(), 9)
        reference = prepare_reference(pathlib.Path(sys.argv[1]), None, die)
        ensure_index(reference, IndexKind.BWA, threads=1, progress=die)
    """
    assert subprocess.run([sys.executable, "-c", script, fasta]).returncode == -signal.SIGKILL
    index = get(fasta, BWA)
    assert index.origin == "built"
    assert contents(index.prefix, BWA) == contents(get(fasta, BWA, tmp_path / "clean").prefix, BWA)
    assert not list(fasta.parent.rglob("*.partial"))


def test_a_stored_index_that_lost_part_of_a_file_is_built_again(fasta):
    index = get(fasta, MEM2)
    expected = contents(index.prefix, MEM2)
    os.truncate(part(index.prefix, ".bwt.2bit.64"), 100)
    assert get(fasta, MEM2).origin == "built"
    assert contents(index.prefix, MEM2) == expected


def test_alt_contigs_need_their_list(tmp_path):
    fasta = write_fasta(tmp_path / "ref.fa", chr6=bases(1, 50), chr6_GL000250v2_alt=bases(2, 50))
    reference = prepare_reference(fasta, None, quiet)
    assert (reference.alt, reference.alt_digest) == (None, None)
    assert "chr6_GL000250v2_alt" in reference.warnings[0]

    alt = part(fasta, ".64.alt")
    alt.write_text("6_alt\t0\t6\n")
    mismatched = prepare_reference(fasta, None, quiet)
    assert "names no contig" in mismatched.warnings[0]

    alt.write_text("@SQ\tSN:chr6\tLN:50\nchr6_GL000250v2_alt\t0\tchr6\n")
    listed = prepare_reference(fasta, None, quiet)
    assert (listed.alt, listed.warnings) == (alt, [])
    assert listed.alt_digest != mismatched.alt_digest


def test_a_missing_reference_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.fa"):
        prepare_reference(tmp_path / "absent.fa", None, quiet)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", IndexKind)
@pytest.mark.parametrize(("old", "new"), [("AAA", "ATA"), (">two", ">owt"), ("\n>two\n", "\n>two\nA")])
def test_a_users_index_of_an_edited_fasta_is_not_used(fasta, tmp_path, kind, old, new):
    put_beside(fasta, get(fasta, kind, tmp_path / "built"))
    fasta.write_text(fasta.read_text().replace(old, new, 1))
    assert get(fasta, MEM2).origin == "built"


@pytest.mark.parametrize(
    ("kind", "suffix"), [(kind, suffix) for kind in IndexKind for suffix in kind.suffixes]
)
def test_a_users_index_with_a_file_cut_short_is_not_used(fasta, tmp_path, kind, suffix):
    put_beside(fasta, get(fasta, kind, tmp_path / "built"))
    os.truncate(part(fasta, suffix), part(fasta, suffix).stat().st_size - 8)
    assert get(fasta, kind).origin == "built"


@pytest.mark.parametrize("kind", IndexKind)
def test_a_users_index_mixed_from_two_genomes_is_not_used(tmp_path, kind):
    fasta = write_fasta(tmp_path / "ref.fa", one=bases(1, 4000)[::-1])
    put_beside(fasta, get(fasta, kind, tmp_path / "built"))
    write_fasta(fasta, one=bases(1, 4000))
    shutil.copy(part(get(fasta, kind, tmp_path / "built").prefix, ".pac"), part(fasta, ".pac"))
    assert get(fasta, kind).origin == "built"

"""The ingest stage on real ranks."""

import random
import shutil
import subprocess
import sys
from array import array

import numpy as np
import pysam
import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.engine.driver import SavedResults
from mpiseq.engine.store import Store
from mpiseq.formats.bam.records import DUPLICATE, Records
from mpiseq.pipelines.reads.chunks import STREAM, read_stored_blocks, stored_chunks
from mpiseq.pipelines.reads.verdicts import stored_flags
from tests.helpers.jobs import TIMEOUT, environment, mpich, records_of
from tests.helpers.support import pack, require, unpack

SMALL_MEMORY = ["--memory", str(16 << 20)]


@pytest.fixture(scope="module")
def lanes(real_set):
    return real_set("na12878-lanes")


def run_ingest(folder, bam, out, *options, ranks=1, fails=False):
    command = [sys.executable, "-m", "tests.helpers.ingest_program", folder / "ref.fa", bam, out, *options]
    launcher = mpich(ranks) if ranks > 1 else []
    done = subprocess.run(
        [*launcher, *command], capture_output=True, text=True, timeout=TIMEOUT, env=environment()
    )
    assert done.stderr.count("mpiseq: error:") == fails, done.stderr
    assert fails or not done.returncode, done.stderr
    return done.stderr


def stored_records(out):
    """All records in the order of chunk and template, with duplicates flagged."""
    ledger, store = Ledger(out / FILE_NAME), Store(out / "work", "")
    chunks = stored_chunks(SavedResults(ledger, "S"))
    assert ledger.results("S", STREAM)["0"]["reads"] == sum(chunk["counts"]["reads"] for chunk in chunks)
    batches, flags = [], stored_flags(SavedResults(ledger, "S")).load(store)
    for number, chunk in enumerate(chunks):
        blocks = [
            block for part in ("placed", "unplaced") for block in read_stored_blocks(store, chunk[part])
        ]
        labels = np.concatenate([np.empty(0, np.uint64), *(block.labels for block in blocks)])
        records = Records.concatenate([block.records for block in blocks])
        records.set_flags(records.flags() | flags.is_duplicate(number, labels) * np.uint16(DUPLICATE))
        batches.append(records.take(np.argsort(labels, kind="stable")))
    return Records.concatenate(batches)


def lines_of(segments):
    """CRAM does not keep the order of tags."""
    fields = (segment.to_string().split("\t") for segment in segments)
    return [(*row[:11], *sorted(row[11:])) for row in fields]


def header_of(bam):
    with pysam.AlignmentFile(bam) as file:
        return file.header


@pytest.fixture(scope="module")
def baseline(lanes, tmp_path_factory):
    out = tmp_path_factory.mktemp("ingested")
    run_ingest(lanes, lanes / "steps/markdup.bam", out)
    return out


def test_the_records_and_duplicates_are_picards(lanes, baseline):
    bam = lanes / "steps/markdup.bam"
    found, expected = unpack(header_of(bam), stored_records(baseline)), records_of(bam)
    for record in [*found, *expected]:  # Picard flags only mapped primary records.
        record.is_duplicate &= not (record.is_unmapped or record.is_supplementary or record.is_secondary)
    assert sorted(lines_of(found)) == sorted(lines_of(expected))
    assert len(stored_chunks(SavedResults(Ledger(baseline / FILE_NAME), "S"))) >= 20


@pytest.mark.parametrize(
    ("order", "kind", "ranks"),
    [
        ("coordinate", "bam", 3),
        ("name", "bam", 1),
        ("random", "bam", 3),
        ("coordinate", "cram", 1),
        ("name", "cram", 3),
        ("random", "cram", 3),
    ],
)
def test_order_format_ranks_and_memory_change_nothing(lanes, baseline, tmp_path, order, kind, ranks):
    bam, path = lanes / "steps/markdup.bam", tmp_path / f"in.{kind}"
    header, segments = header_of(bam), records_of(bam)
    if order == "name":
        segments.sort(key=lambda segment: segment.query_name)
    elif order == "random":
        random.Random(1).shuffle(segments)
    cram = {"reference_filename": str(lanes / "ref.fa"), "format_options": [b"seqs_per_slice=2000"]}
    options = cram if kind == "cram" else {}
    with pysam.AlignmentFile(path, f"w{kind[0]}", header=header, **options) as file:
        for segment in segments:
            segment.is_duplicate = order != "coordinate"
            file.write(segment)
    run_ingest(lanes, path, tmp_path / "out", *SMALL_MEMORY, ranks=ranks)
    found, expected = stored_records(tmp_path / "out"), stored_records(baseline)
    if kind == "bam":
        assert found.data.tobytes() == expected.data.tobytes()
    else:
        assert lines_of(unpack(header, found)) == lines_of(unpack(header, expected))


def test_only_damaged_chunks_are_made_again(lanes, baseline, tmp_path):
    out = shutil.copytree(baseline, tmp_path / "out")
    before = stored_chunks(SavedResults(Ledger(out / FILE_NAME), "S"))
    for blob in (before[3]["placed"], before[-1]["signatures"]):
        with (out / "work" / blob["file"]).open("r+b") as file:
            file.seek(blob["offset"])
            file.write(b"damage")
    run_ingest(lanes, lanes / "steps/markdup.bam", out, *SMALL_MEMORY, ranks=3)
    after = stored_chunks(SavedResults(Ledger(out / FILE_NAME), "S"))
    assert [n for n, chunk in enumerate(before) if after[n] != chunk] == [3, len(before) - 1]
    assert stored_records(out).data.tobytes() == stored_records(baseline).data.tobytes()
    assert "read: started" not in run_ingest(lanes, lanes / "steps/markdup.bam", out)


def test_minimap2s_output_without_read_groups(lanes, tmp_path):
    bam = tmp_path / "in.bam"
    reads = [lanes / f"lanes/20FUK.1_{mate}.fq.gz" for mate in (1, 2)]
    command = [require("minimap2"), "-ax", "sr", "--secondary=yes", "-t1", lanes / "ref.fa", *reads]
    text = subprocess.run(command, capture_output=True, check=True).stdout
    subprocess.run([require("samtools"), "view", "-o", bam], input=text, check=True)
    run_ingest(lanes, bam, tmp_path / "out")
    found, expected = unpack(header_of(bam), stored_records(tmp_path / "out")), records_of(bam)
    for record in found:
        record.is_duplicate = False
    for record in expected:
        record.set_tag("RG", "S")
    assert sorted(lines_of(found)) == sorted(lines_of(expected))


def write_changed(lanes, path, change):
    bam = lanes / "steps/markdup.bam"
    with pysam.AlignmentFile(path, "wb", header=header_of(bam)) as file:
        for segment in change(records_of(bam)[:3000]):
            file.write(segment)
    return path


def test_wrong_guesses_are_read_again(lanes, tmp_path):
    def hide_records_in_tags(segments):
        decoys = pack(segments[0].header, segments[:8]).data
        for segment in segments[1000:1100]:
            segment.set_tag("XB", array("B", decoys.tobytes() * 60))
        return segments

    bam = write_changed(lanes, tmp_path / "in.bam", hide_records_in_tags)
    assert run_ingest(lanes, bam, tmp_path / "out", *SMALL_MEMORY, ranks=2).count("read: started") == 2
    assert len(stored_records(tmp_path / "out")) == 3000


def test_a_bad_record_in_a_later_range_is_one_message(lanes, tmp_path):
    def undeclared_group(segments):
        segments[-1].set_tag("RG", "other")
        return segments

    bam = write_changed(lanes, tmp_path / "in.bam", undeclared_group)
    stderr = run_ingest(lanes, bam, tmp_path / "out", *SMALL_MEMORY, ranks=2, fails=True)
    assert stderr.count("no @RG line") == 1


def test_pairs_that_share_a_name_pass_only_unmarked(lanes, tmp_path):
    bam = write_changed(lanes, tmp_path / "in.bam", lambda segments: segments + segments[:1])
    assert "cannot be told apart" in run_ingest(lanes, bam, tmp_path / "out", fails=True)
    run_ingest(lanes, bam, tmp_path / "kept", "--keep")
    assert len(stored_records(tmp_path / "kept")) == 3001


def test_a_file_without_records(lanes, tmp_path):
    run_ingest(lanes, write_changed(lanes, tmp_path / "in.bam", lambda _: []), tmp_path / "out", ranks=2)
    assert not len(stored_records(tmp_path / "out"))

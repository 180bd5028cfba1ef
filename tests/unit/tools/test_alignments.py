import gzip
import os
import random

import numpy as np
import pysam
import pytest

from mpiseq.errors import InputError
from mpiseq.formats import bgzf
from mpiseq.formats.bam import sam
from mpiseq.formats.contigs import Contig
from mpiseq.tools.ingesting.alignments import inspect_alignments, join_templates
from tests.helpers import support
from tests.helpers.ingesting import CONTIGS, read_all
from tests.helpers.support import unpack

CHR1 = "@SQ SN:chr1 LN:1000"


def header_of(*lines):
    return pysam.AlignmentHeader.from_text("".join(line.replace(" ", "\t") + "\n" for line in lines))


def bam_content(header, records):
    contigs = [Contig(*contig) for contig in zip(header.references, header.lengths, strict=True)]
    return sam.bam_header(contigs, str(header).replace("\n\n", "\n")) + records.data.tobytes()


def write_bam(path, header_lines, *lines):
    header = header_of(*header_lines)
    path.write_bytes(bgzf.compress(bam_content(header, support.sam(header, *lines))) + bgzf.EOF)
    return path


def test_the_header_gives_sample_groups_and_programs(tmp_path):
    lines = [
        CHR1,
        "@RG ID:a SM:x LB:one",
        "@RG ID:b",
        "@PG ID:mpiseq PN:mpiseq",
        "@PG ID:mpiseq.1 PP:mpiseq",
        "@CO ID:mpiseq",
    ]
    path = write_bam(tmp_path / "a##idx##b.bam", lines)
    source = inspect_alignments(path, CONTIGS, None)
    assert source.sample == "x"
    assert [group.header_line for group in source.read_groups] == [
        "@RG\tID:a\tSM:x\tLB:one",
        "@RG\tID:b\tSM:x",
    ]
    assert source.header_lines == [
        "@PG\tID:mpiseq.2\tPN:mpiseq",
        "@PG\tID:mpiseq.1\tPP:mpiseq.2",
        "@CO\tID:mpiseq",
    ]
    assert not len(read_all(path)[0])
    assert inspect_alignments(path, CONTIGS, None).settings == source.settings
    os.utime(path, (1, 1))
    assert inspect_alignments(path, CONTIGS, None).settings != source.settings

    write_bam(path, [CHR1, "@RG ID:a SM:x", "@RG ID:b SM:y"])
    assert {dict(group.fields)["SM"] for group in inspect_alignments(path, CONTIGS, "z").read_groups} == {"z"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["@SQ SN:1 LN:1000"], "'1', but the reference calls it 'chr1'"),
        (["@SQ SN:chr1 LN:1001"], "1,001 bases, but 1,000"),
        ([f"{CHR1} M5:{'d' * 32}"], "d{32}, but a{32}"),
        (["@RG ID:a"], "not aligned"),
        ([CHR1, "@RG ID:a SM:x", "@RG ID:b SM:y"], "2 samples.*--sample"),
        ([CHR1, "@RG ID:a LB:x", "@RG ID:a LB:y"], "not its own"),
    ],
)
def test_headers_that_are_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        inspect_alignments(write_bam(tmp_path / "a.bam", lines), CONTIGS, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither BAM nor CRAM"),
        (b"@SQ\tSN:chr1\tLN:1000\n", "neither BAM nor CRAM"),
        (gzip.compress(b"@r\nA\n+\nI\n", mtime=0), "neither BAM nor CRAM"),
        (bgzf.compress(b"@SQ\tSN:chr1\tLN:1000\n") + bgzf.EOF, "neither BAM nor CRAM"),
        (bgzf.compress(b"BAM\1\xff\0\0\0") + bgzf.EOF, "no BAM or CRAM header"),
        (bgzf.compress(sam.bam_header(CONTIGS, "")), "cut short"),
        (b"CRAM\3\0" + bytes(99), "cut short"),
        (b"CRAM\2\1" + bytes(99), "version"),
    ],
    ids=range(8),
)
def test_files_that_are_refused(tmp_path, content, message):
    (tmp_path / "a.bam").write_bytes(content)
    with pytest.raises(InputError, match=message):
        inspect_alignments(tmp_path / "a.bam", CONTIGS, None)


def test_pipes_and_missing_files_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in ("pipe", "needs a file"), ("absent", "cannot read"):
        with pytest.raises(InputError, match=message):
            inspect_alignments(tmp_path / name, CONTIGS, None)


@pytest.mark.parametrize(("keep", "flag"), [(False, 65), (True, 1089)])
def test_records_get_our_contig_numbers_and_a_read_group(tmp_path, keep, flag):
    lines = ["r 1089 chr3 5 60 2M chr1 9 0 AC II", "u 4 * 0 0 * * 0 0 AC II"]
    path = write_bam(tmp_path / "patient.bam", ["@SQ SN:chr3 LN:200", CHR1], *lines)
    source = inspect_alignments(path, CONTIGS, None)
    header = pysam.AlignmentHeader.from_text(sam.header_text(CONTIGS, []))
    adopted = unpack(header, source.adopt(read_all(path)[0], keep))
    assert [record.to_string().replace("\t", " ") for record in adopted] == [
        f"r {flag} chr3 5 60 2M chr1 9 0 AC II RG:Z:patient",
        f"{lines[1]} RG:Z:patient",
    ]
    assert [group.id for group in source.read_groups] == ["patient"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("r 0 chr1 1001 60 2M * 0 0 AC II RG:Z:a", "no position"),
        ("r 0 chr1 5 60 2M * 0 0 AC II RG:Z:c", "no @RG line"),
        ("r 0 chr1 5 60 2M * 0 0 AC II", "no RG tag"),
    ],
)
def test_records_that_are_refused(tmp_path, line, message):
    good = "good 0 chr1 5 60 2M * 0 0 AC II RG:Z:b"
    path = write_bam(tmp_path / "a.bam", [CHR1, "@RG ID:b", "@RG ID:a"], good, line)
    with pytest.raises(InputError, match=f"the read 'r' has .*{message}"):
        inspect_alignments(path, CONTIGS, None).adopt(read_all(path)[0], False)


@pytest.mark.parametrize("collide", [False, True])
def test_templates_go_by_read_group_and_name(collide):
    templates = [
        [("p", 65, "a"), ("p", 2113, "a"), ("p", 129, "a")],
        [("p", 65, "b"), ("p", 129, "b")],
        [("q", 65, "a"), ("q", 129, "a")],
        [("orphan", 321, "a")],
        [("single", 0, "a")],
        [("single", 16, "a")],
    ]
    header = header_of(CHR1)
    lines = [
        f"{name} {flag} chr1 5 60 2M * 0 0 AC II RG:Z:{group}" for t in templates for name, flag, group in t
    ]

    def join(lines):
        records = support.sam(header, *lines)
        return join_templates(records, np.zeros(len(lines), np.uint64) if collide else records.name_hashes())

    records, numbers, ambiguous = join(lines)
    found = [[] for _ in templates]
    for number, record in zip(numbers, unpack(header, records), strict=True):
        found[number].append((record.query_name, record.flag, record.get_tag("RG")))
    assert (sorted(found), ambiguous) == (sorted(templates), None)
    assert join(lines[::-1]).records.data.tobytes() == records.data.tobytes()
    assert join([*lines, lines[5]]).ambiguous == "q"


@pytest.mark.parametrize("seed", range(12))
def test_ranges_give_each_record_once_however_blocks_are_cut(tmp_path, seed):
    """With odd seeds, tags hold whole records, which mislead the guesses."""
    rng = random.Random(seed)
    header = header_of(CHR1)
    decoys = support.sam(header, *["decoy 0 chr1 5 60 2M * 0 0 AC II"] * 8).data.tolist()
    lines = []
    for number in range(60):
        length = rng.choice([1, 30, 100, 3000])
        tag = f"XB:B:C,{','.join(map(str, decoys))}" if seed % 2 else ""
        lines.append(f"r{number} 4 * 0 0 * * 0 0 {''.join(rng.choices('ACGT', k=length))} * {tag}")
    records = support.sam(header, *lines)
    content = bam_content(header, records)
    edges = sorted(rng.choices(range(4, len(content)), k=150) + [len(content) - len(records.data)] * 2)
    blocks = (
        bgzf.compress(content[a:b]) or bgzf.EOF for a, b in zip([0, *edges], [*edges, None], strict=True)
    )
    (tmp_path / "a.bam").write_bytes(b"".join(blocks) + bgzf.EOF)
    for range_bytes in (100, 2000):
        found, readings = read_all(tmp_path / "a.bam", range_bytes)
        assert found.data.tobytes() == records.data.tobytes()
        assert readings == 2 or not seed % 2

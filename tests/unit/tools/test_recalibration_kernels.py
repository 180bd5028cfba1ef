"""Recalibration of random reads against plain Python, and of awkward inputs."""

import functools
import gzip
import math
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pysam
import pytest

from mpiseq.errors import InputError, UsageError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.recalibration import Counter, Counts, Recalibrator, Table, counting
from mpiseq.tools.recalibration.model import Rows
from tests.helpers.bounds import MIB, peak_below
from tests.helpers.calling import write_reference
from tests.helpers.recalibrating import mismatch_rows
from tests.helpers.support import pack, sam, unpack

NAMES = {"a": "flow cell 1", "ab": "flow cell 1", "b": "b", "idle": "idle"}
GROUPS = [
    ReadGroup.of(ID=key) if key == name else ReadGroup.of(ID=key, PU=name) for key, name in NAMES.items()
]
LENGTHS = {"one": 900, "two": 300, "sparse": 1_200_000}
HEADER = pysam.AlignmentHeader.from_references(list(LENGTHS), list(LENGTHS.values()))
COMPLEMENT = str.maketrans("ACGT", "TGCA")


@pytest.fixture(scope="module")
def genome():
    rng = random.Random(1)
    return {name: "".join(rng.choices("ACGTN", [9, 9, 9, 9, 1], k=size)) for name, size in LENGTHS.items()}


@pytest.fixture(scope="module")
def reference(genome, tmp_path_factory):
    return write_reference(tmp_path_factory.mktemp("reference"), genome)


def no_sites(interval):
    return np.empty(0, np.int64), np.empty(0, np.int64)


def counted(reference, records, known=no_sites):
    counter = Counter(reference, GROUPS, known)
    counter.add(records)
    return counter.counts()


def read_line(name="r", qualities="5555", tags="RG:Z:b"):
    length = 4 if qualities == "*" else len(qualities)
    return f"{name} 0 sparse 1 60 {length}M * 0 0 {'A' * length} {qualities} {tags}"


def random_read(rng, genome):
    cigar = [(rng.randint(1, 15), "M")]
    for _ in range(rng.choice([0, 0, 1, 3])):
        cigar += [(rng.randint(1, 4), rng.choice("IIIDDDXN")), (rng.randint(1, 15), rng.choice("M="))]
    for operation in "ISH":
        cigar = [(2, operation)] * (rng.random() < 0.2) + cigar + [(3, operation)] * (rng.random() < 0.2)
    contig = rng.choices(list(LENGTHS), [6, 3, 1])[0]
    span = sum(size for size, operation in cigar if operation in "MDNX=")
    last = LENGTHS[contig] - span
    start = at = rng.choice([0, last, *(rng.randint(0, last) for _ in range(8))])
    bases = ""
    for size, operation in cigar:
        bases += genome[contig][at : at + size] if operation in "MX=" else "A" * size * (operation in "IS")
        at += size * (operation in "MDNX=")
    bases = "".join(rng.choice("ACGTNR") if rng.random() < 0.1 else base for base in bases)
    qualities = "".join(chr(33 + rng.choice([0, 2, 2, 5, 6, 20, 20, 30, 30, 93])) for _ in bases)
    flag = rng.choice([0, 16, 65, 83, 83, 99, 99, 107, 115, 128, 147, 163]) | rng.choice(
        [0] * 12 + [4, 256, 512, 1024, 2048]
    )
    fields = [
        *("r", flag, contig, start + 1, rng.choice([0, 255, 1, *[60] * 9])),
        "".join(f"{size}{operation}" for size, operation in cigar),
        *("=", max(1, start + rng.randint(-10, span + 2)), rng.randint(-span - 2, span + 2)),
        *(bases, qualities, f"RG:Z:{rng.choice(['a', 'ab', 'b'])}"),
    ]
    return pysam.AlignedSegment.fromstring("\t".join(map(str, fields)), HEADER)


def covariates(read, indices):
    """The quality, context and cycle of each of these bases, were they the whole read."""
    bases = read.query_sequence.translate(COMPLEMENT) if read.is_reverse else read.query_sequence
    previous, started = "N", False
    for cycle, index in enumerate(sorted(indices, reverse=read.is_reverse), 1):
        quality = read.query_qualities[index]
        started = started or quality > 2
        context = previous + bases[index]
        previous = bases[index] if started else "N"
        cells = [(str(-cycle if read.is_paired and read.is_read2 else cycle), "Cycle")]
        yield index, quality, cells + [(context, "Context")] * (set(context) <= set("ACGT"))


def plain_counts(reads, genome, sites):
    rows = defaultdict(lambda: [0, 0])
    for read in reads:
        if read.flag & 0x704 or read.mapping_quality in (0, 255) or "N" in read.cigarstring:
            continue
        pairs = read.get_aligned_pairs()
        place = {index: position for index, position in pairs if index is not None}
        column = {position: number for number, (_, position) in enumerate(pairs) if position is not None}
        kept = set(range(read.query_alignment_start, read.query_alignment_end))

        def indices(columns):
            return {index for index, _ in columns if index is not None}

        mate, size = read.next_reference_start, read.template_length
        if size and read.is_paired and not read.mate_is_unmapped and read.is_reverse != read.mate_is_reverse:
            if read.is_reverse and read.reference_end > mate + 1 and mate - 1 in column:
                kept -= indices(pairs[: column[mate - 1] + 1])
            if not read.is_reverse and read.reference_start <= mate + size:
                kept -= indices(pairs[column.get(read.reference_start + abs(size), len(pairs)) :])
        hidden = set()
        for start, end in sites[read.reference_id]:
            if start < read.reference_end and end > read.reference_start:
                first, last = column.get(start, 0), column.get(end - 1, len(pairs))
                hidden |= indices(pairs[first : last + 1])
                if pairs[first][0] is None and max(indices(pairs[:first])) + 1 in kept:
                    hidden.add(max(indices(pairs[:first])))
        name = NAMES[read.get_tag("RG")]
        for index, quality, cells in covariates(read, kept):
            base = read.query_sequence[index]
            if quality >= 6 and base in "ACGT" and index not in hidden:
                wrong = place[index] is not None and genome[read.reference_name][place[index]] != base
                for key in [(None, None, None), *((str(quality), *cell) for cell in [(None, None), *cells])]:
                    rows[(name, *key)][0] += 1
                    rows[(name, *key)][1] += wrong
    return dict(rows)


@functools.cache
def plain_empirical(observations, errors, prior):
    def posterior(quality):
        rate = 10 ** (-quality / 10)
        likelihood = (errors + 1) * math.log(rate) + (observations - errors + 1) * math.log(1 - rate)
        return likelihood - 2 * min(40, abs(int(quality - prior))) ** 2

    return max(range(1, 61), key=posterior)


def plain_qualities(read, rows, reported):
    name = NAMES[read.get_tag("RG")]

    def estimate(prior, *key):
        return plain_empirical(*rows[(name, *key)], prior) if (name, *key) in rows else prior

    qualities = list(read.query_qualities)
    overall = estimate(reported[name], None, None, None)
    for index, quality, cells in covariates(read, range(len(qualities))):
        if quality >= 6:
            level = estimate(overall, str(quality), None, None)
            shift = sum(estimate(level, str(quality), *cell) - level for cell in cells)
            qualities[index] = min(max(level + shift, 1), 93)
    return qualities


@pytest.mark.parametrize("seed", range(3))
def test_random_reads_match_plain_python(genome, reference, tmp_path, seed):
    rng = random.Random(seed)
    reads = [random_read(rng, genome) for _ in range(1500)]
    reads.sort(key=lambda read: (read.reference_id, read.reference_start))
    sites = [
        sorted(
            (start, start + rng.choice([1, 1, 1, 2, 5, 20]))
            for start in rng.choices(range(size), k=size // 12)
        )
        for size in (900, 300, 120)
    ]

    def known(interval):
        spans = [
            span for span in sites[interval.contig] if span[0] < interval.end and span[1] > interval.start
        ]
        return tuple(np.array(spans, np.int64).reshape(-1, 2).T)

    records = pack(HEADER, reads)
    records.data.flags.writeable = False
    parts = [records.slice(start, start + 100) for start in range(0, len(records), 100)]
    counts = counted(reference, records, known)
    assert counts == sum((counted(reference, part, known) for part in reversed(parts)), Counts())

    table, report = Table.from_counts(counts, GROUPS), tmp_path / "recal.txt"
    report.write_text(table.report())
    rows = plain_counts(reads, genome, sites)
    ours = mismatch_rows(report, "Observations", "Errors")
    assert {key: list(map(float, totals)) for key, totals in ours.items()} == rows

    reported = {name: model.reported for name, model in table.groups.items() if model}
    with ThreadPoolExecutor(2) as pool:
        applied = Records.concatenate(list(pool.map(Recalibrator(Table.parse(report), GROUPS).apply, parts)))
    assert [list(read.query_qualities) for read in unpack(HEADER, applied)] == [
        plain_qualities(read, rows, reported) for read in reads
    ]


def test_counts_of_a_whole_genome_do_not_overflow():
    huge = Counts(np.array([7]), np.array([[10**12, 10**9]]))
    total = Counts.from_bytes((huge + huge).to_bytes())
    assert total.totals.tolist() == [[2 * 10**12, 2 * 10**9]]
    assert Rows(total.keys, total.totals.astype(float)).empirical(40).tolist() == [30]


def test_sparse_reads_fetch_only_their_surroundings(reference):
    asked = []
    lines = [f"r 0 sparse {position} 60 4M * 0 0 ACGT 5555 RG:Z:b" for position in (1, 500_001, 1_199_998)]
    counted(reference, sam(HEADER, *lines), lambda interval: asked.append(interval) or no_sites(interval))
    assert asked == [(2, 0, 4), (2, 500_000, 500_004)]  # The last read overhangs its contig.


@pytest.mark.parametrize("others", [[], [read_line()]], ids=["empty table", "another group counted"])
def test_group_without_counts_keeps_its_qualities(reference, tmp_path, others):
    counts = Counts.from_bytes(counted(reference, sam(HEADER, *others)).to_bytes()) + Counts()
    table = Table.from_counts(counts, GROUPS)
    (tmp_path / "recal.txt").write_text(table.report())
    records = sam(HEADER, read_line(qualities="".join(map(chr, range(33, 127))), tags="RG:Z:a"))
    for version in table, Table.parse(tmp_path / "recal.txt"):
        assert np.array_equal(Recalibrator(version, GROUPS).apply(records).data, records.data)
        assert len(Recalibrator(version, GROUPS).apply(sam(HEADER))) == 0


def test_tags_and_binning_without_a_table():
    records = sam(
        HEADER,
        read_line(qualities="#'+0:I", tags="BI:Z:IIIIII NM:i:0 BD:Z:IIIIII"),
        read_line(qualities="IIII", tags="OQ:Z:ABCD"),
        read_line(qualities="*", tags="BI:Z:IIII"),
    )
    binned = Recalibrator(None, GROUPS, [30, 10, 20], keep_original=True).apply(records)
    assert np.array_equal(Records.parse(binned.data).offsets, binned.offsets)
    assert [read.to_string().split("\t")[10:] for read in unpack(HEADER, binned)] == [
        ["#'+5??", "NM:i:0", "OQ:Z:#'+0:I"],
        ["????", "OQ:Z:ABCD"],
        ["*", "BI:Z:IIII"],
    ]


@pytest.mark.parametrize("bins", [[2, 20], [94]])
def test_impossible_bins_are_refused(bins):
    with pytest.raises(UsageError, match="from 6 to 93"):
        Recalibrator(None, GROUPS, bins)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (read_line("bad", "5" * 501), "'bad' is longer than the 500 cycles"),
        (read_line("bad", tags="RG:Z:abc"), "'bad' has no RG tag"),
        (read_line("bad", tags=""), "'bad' has no RG tag"),
    ],
    ids=["long", "strange group", "no group"],
)
def test_unfit_read_is_named(reference, line, message):
    fit = [read_line(qualities="5" * 500), read_line(qualities="*", tags="")]
    recalibrator = Recalibrator(Table.from_counts(counted(reference, sam(HEADER, *fit)), GROUPS), GROUPS)
    for step in recalibrator.apply, functools.partial(counted, reference):
        with pytest.raises(InputError, match=message):
            step(sam(HEADER, *fit, line))


@pytest.fixture(scope="module")
def report(reference):
    return Table.from_counts(counted(reference, sam(HEADER, read_line())), GROUPS).report()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_table_as_windows_saves_it(report, tmp_path, encoding):
    (tmp_path / "recal.txt").write_bytes(report.rstrip().replace("\n", "\r\n").encode(encoding))
    assert Table.parse(tmp_path / "recal.txt").report() == report


def test_table_of_other_reads_is_refused(report, tmp_path):
    (tmp_path / "recal.txt").write_text(report)
    table, groups = Table.parse(tmp_path / "recal.txt"), [*GROUPS, ReadGroup.of(ID="c", PU="unit")]
    assert table.missing_read_groups(groups) == ["unit"]
    with pytest.raises(InputError, match="lacks the read groups 'unit'"):
        Recalibrator(table, groups)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: b"", "does not start with"),
        (lambda text: gzip.compress(text)[:-30], "cut short"),
        (lambda text: text.replace(b",CycleCovariate", b",RepeatCovariate"), "its covariate is"),
        (
            lambda text: text.replace(b"mismatches_context_size     2", b"mismatches_context_size     3"),
            "size is 3",
        ),
        (lambda text: text.replace(b"Cycle ", b"Repeat"), "Repeat 1 is not supported"),
        (lambda text: text.replace(b"RecalTable1", b"Other"), "lacks 'RecalTable1'"),
        (lambda text: text.replace(b"   1.00\n", b"  -1.00\n"), "errors are not between"),
    ],
)
def test_unusable_table_says_why(report, tmp_path, spoil, message):
    (tmp_path / "recal.txt").write_bytes(spoil(report.encode()))
    with pytest.raises(InputError, match=message):
        Table.parse(tmp_path / "recal.txt")


def test_missing_or_truncated_table_is_never_used(report, tmp_path):
    path = tmp_path / "recal.txt"
    with pytest.raises(InputError, match="No such file"):
        Table.parse(path)
    end = len(report.rstrip())
    for size in [*range(0, end, 41), *range(end - 150, end)]:
        path.write_text(report[:size])
        with pytest.raises(InputError):
            Table.parse(path)


def test_many_read_groups_take_little_memory_and_are_counted_apart(reference, tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_WAITING_BYTES", 9000)
    rng = random.Random(5)
    groups = [ReadGroup.of(ID=f"{number:03}") for number in range(100)]
    lines = {
        group.id: read_line(qualities="".join(rng.choices("5?FI", k=100)), tags=f"RG:Z:{group.id}")
        for group in groups
    }
    batches = [sam(HEADER, *rng.sample(list(lines.values()), 100)) for _ in range(3)]
    with peak_below(40 * MIB):
        counter = Counter(reference, groups, no_sites)
        for batch in batches:
            counter.add(batch)
        table = Table.from_counts(counter.counts(), groups)
    for group in groups[::33]:
        alone = Counter(reference, [group], no_sites)
        alone.add(sam(HEADER, *[lines[group.id]] * 3))
        expected = Table.from_counts(alone.counts(), [group]).groups[group.id].by_cell
        assert all(map(np.array_equal, table.groups[group.id].by_cell, expected))
    with peak_below(4 * MIB), (tmp_path / "recal.txt").open("w") as file:
        file.writelines(table.report_parts())
    assert Table.parse(tmp_path / "recal.txt").report() == table.report()

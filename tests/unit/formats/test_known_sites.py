import os
import random
from itertools import pairwise

import pysam
import pytest

from mpiseq.engine.store import Store
from mpiseq.errors import DamageError, InputError
from mpiseq.formats import bgzf
from mpiseq.formats.bgzf import line_pieces
from mpiseq.formats.bgzf.line_pieces import byte_ranges
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.vcf import known_vcf
from mpiseq.formats.vcf.known_vcf import RowReader, check_header, fingerprint
from mpiseq.pipelines.reads.site_blocks import KnownSites, store_rows
from tests.helpers.known_sites import HEADER, bgzip, expected, random_rows, vcf
from tests.helpers.known_sites_program import CONTIGS, WHOLE, look_up


def index(path, folder, contigs=CONTIGS, piece_bytes=1 << 20):
    check_header(path, contigs)
    store, reader = Store(folder, "w"), RowReader(contigs)
    rows = [reader.read(path, piece.batches())[0] for piece in byte_ranges(path, piece_bytes)]
    return KnownSites(store, [store_rows(store, "g", part) for part in rows])


def test_byte_ranges_hold_every_line_once(tmp_path, monkeypatch):
    monkeypatch.setattr(line_pieces, "_BATCH_BYTES", 50)
    rng = random.Random(1)
    for _ in range(60):
        lines = [b"#%d" % n + b"x" * rng.choice([0, 1, 9, 200]) for n in range(rng.randrange(1, 20))]
        text = b"\n".join(lines) + rng.choice([b"", b"\n"])
        cuts = [0, *sorted(rng.choices(range(1, len(text)), k=9)), len(text)]
        joined = b"".join(bgzf.compress(text[a:b]) + rng.choice([b"", bgzf.EOF]) for a, b in pairwise(cuts))
        for content in (text, joined + bgzf.EOF):
            (tmp_path / "a").write_bytes(content)
            ranges = byte_ranges(tmp_path / "a", rng.randrange(4, 300))
            assert [line for piece in ranges for batch in piece.batches() for line in batch.split()] == lines


@pytest.mark.parametrize(
    ("order", "save"),
    [(sorted, bgzip), (list, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip())],
)
def test_lookups_equal_a_search_of_the_rows(order, save, tmp_path):
    rows, rng = order(random_rows(2, 30_000)), random.Random(3)
    (tmp_path / "a").write_bytes(save(vcf(rows)))
    known = index(tmp_path / "a", tmp_path, piece_bytes=500_000)
    for contig, start, _ in rng.sample(rows, 40):
        interval = Interval(contig, start, start + rng.choice([1, 2, 5000]))
        assert look_up(known, interval) == expected(rows, interval)


def test_spans_equal_htslibs_on_real_calls(data, tmp_path):
    path = data / "human-chr20/na12878.vcf.gz"
    with pysam.VariantFile(path) as file:
        rows = list(file)
    known = index(path, tmp_path, [Contig(rows[0].chrom, 63_025_520)], piece_bytes=200_000)
    assert look_up(known, Interval(0, 0, 63_025_520))[0] == sorted((row.start, row.stop) for row in rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1\t5\t.\tA\tC\t.\t.\t.\n", "contig '1', but the reference calls it 'chr1'"),
        (HEADER.replace("90000", "90001"), "chr1 90001 bases, but the reference gives it 90000"),
        (HEADER + "chr10\t50002\t.\tA\tC\t.\t.\t.\n", "position 50002 of chr10"),
        (HEADER + "chr1 5 . A C . . .\n", "'chr1 5 . A C . . .' does not have VCF's eight columns"),
        (HEADER + "chr1\t5\t.\tA\tC\t.\t.", "eight columns"),
        (HEADER + "chr1\t1e3\t.\tA\tC\t.\t.\t.\n", "POS"),
        (HEADER + "chr1\t5\t.\t-\tC\t.\t.\t.\n", "REF"),
        (HEADER + "chr1\t5\t.\tA\tC\t.\t.\tEND=x\n", "END"),
        ("chr1\t5\t6\n", "VCF header"),
        (bgzip(b"BCF\2\2"), "is BCF"),
        (bgzip(HEADER.encode())[:-28], "cut short"),
    ],
)
def test_bad_file_is_refused_by_its_cause(content, message, tmp_path):
    (tmp_path / "a").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=message):
        index(tmp_path / "a", tmp_path)


@pytest.mark.parametrize("place", [0, 16, 40, -6])
def test_damaged_block_is_noticed_wherever_the_cuts_fall(place, tmp_path):
    blocks = [bytearray(bgzf.compress(vcf(random_rows(seed, 20)))) for seed in range(3)]
    blocks[1][place] ^= 0x55
    (tmp_path / "a").write_bytes(b"".join(blocks) + bgzf.EOF)
    for step in (100, len(blocks[0]), len(blocks[0]) + 1, 9999):
        with pytest.raises(InputError, match="damaged"):
            [list(piece.batches()) for piece in byte_ranges(tmp_path / "a", 4 * step)]


def test_mangled_rows_are_read_or_refused(tmp_path):
    rng, reader = random.Random(4), RowReader(CONTIGS)
    refused = 0
    for seed in range(500):
        text = bytearray(vcf(random_rows(seed, 3)).removeprefix(HEADER.encode()))
        text[rng.randrange(len(text))] = rng.choice(b"\t\n\r\0\xff,;09A")
        try:
            rows, _ = reader.read(tmp_path, [bytes(text)])
            assert len(rows.starts) <= 3
            assert all(rows.starts < rows.ends)
        except InputError:
            refused += 1
    assert 0 < refused < 500


def test_damaged_blocks_are_never_answered_from(tmp_path):
    (tmp_path / "a").write_bytes(vcf(random_rows(5, 100)))
    known = index(tmp_path / "a", tmp_path / "work")
    (stored,) = (tmp_path / "work").glob("*/*")
    content = bytearray(stored.read_bytes())
    content[100] ^= 1
    stored.write_bytes(content)
    with pytest.raises(DamageError):
        known.spans(WHOLE[0])


def test_fingerprint_follows_content_and_the_time_of_large_files(tmp_path, monkeypatch):
    def saved(content, time):
        (tmp_path / "a").write_bytes(content)
        os.utime(tmp_path / "a", (time, time))
        return fingerprint(tmp_path / "a")

    assert saved(b"abc", 1) == saved(b"abc", 2) != saved(b"abd", 2)
    monkeypatch.setattr(known_vcf, "_HASHED_BYTES", 2)
    assert saved(b"abc", 1) != saved(b"abd", 2)

"""BED files as spreadsheets, R and Picard write them."""

import random

import pytest

from mpiseq.errors import InputError
from mpiseq.formats.bed import bed_rows, read_bed
from mpiseq.formats.contigs import Contig

CONTIGS = [Contig("chr1", 200_000_000), Contig("1", 200_000_000), Contig("2", 9000), Contig("a;b", 9)]
SAM_HEADER = "@HD\tVN:1.6\n@SQ\tSN:chr1\tLN:200000000\n@SQ\tSN:chrUn\tLN:5\n@CO\tSN:chr1 LN:5\n"


def read(folder, text, name="a.bed"):
    (folder / name).write_text(text, "utf-8")
    return [(*row.interval, row.name) for row in bed_rows(folder / name, CONTIGS)]


@pytest.mark.parametrize("delimiter", "\t;, ")
@pytest.mark.parametrize("mark", ",.'\u2019 \u00a0\u2009\u202f")
def test_grouped_digits_are_read_right_or_refused(mark, delimiter, tmp_path):
    rng = random.Random(1)
    for _ in range(60):
        start, end = sorted(rng.sample(range(1001, 10 ** rng.randint(4, 8), 10), 2))
        name = rng.choice(["", "2", "gene"])
        cells = [f"{position:,}".replace(",", mark) for position in (start, end)]
        text = delimiter.join(["chr1", *cells, name])
        if mark == delimiter:
            with pytest.raises(InputError, match=r"line 1: .* columns or thousands"):
                read(tmp_path, text)
        else:
            assert read(tmp_path, text) == [(0, start, end, name)]


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t1e+05\t1.23e+08\t2\n",
        "chr1\t1.000000e+05\t1.23000000E+08\t2\n",
        "chr1\t100000.0\t123000000,00\t2\n",
        "chr1\t100000\t123000000 2\n",
        'chr1,"100,000","123,000,000",2\n',
        "sep=;\nChrom;Start;End;Ploidy\nchr1;100 000;123 000 000;2\n;;;\n",
        '"chr" "start" "end" "n"\n"1" "chr1" 1e+05 1.23e+08 2\n',
        '"V1"\t"V2"\t"V3"\t"V4"\n"BRCA"\t"chr1"\t1e+05\t1.23e+08\t2\n',
        '"","chr","start","end","n"\n"1","chr1",1e+05,1.23e+08,2\n',
        "row\tchr\tstart\tend\tn\n0\tchr1\t100000\t123000000\t2\n",
        "1\tchr1\t100000\t123000000\t2\n",
        SAM_HEADER + "chr1\t100001\t123000000\t+\t2\nchr1\t8\t7\t+\tempty\n",
    ],
)
def test_one_row_in_many_spellings(text, tmp_path):
    assert read(tmp_path, text) == [(0, 100_000, 123_000_000, "2")]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('"chr" "start" "end"\n"1" 2 10 20\n"2" 1 30 40\n', [(2, 10, 20, ""), (1, 30, 40, "")]),
        ("chr start end\n7 2 10 20\n2 1 30 40\n", [(2, 10, 20, ""), (1, 30, 40, "")]),
        (",chr,start,end\n1,2,10,20\n", [(2, 10, 20, "")]),
        ("gene\tchr\tstart\tend\n\t2\t10\t20\t30\na b\t1\t5\t9\t+\n", [(2, 10, 20, "30"), (1, 5, 9, "+")]),
        ('chr start end\n"chr1" 2 10 20\n', [(0, 2, 10, "20")]),
        ("chr start end name\n1 2 10 20\n", [(1, 2, 10, "20")]),
        ("chr\tstart\tend\n2\t1\t50\t70\n2\t80\t90\t99\n", [(2, 1, 50, "70"), (2, 80, 90, "99")]),
        ("1\t1\t5000\t7157\n", [(1, 1, 5000, "7157")]),
        ("1 2 10 3\na;b 0 5\n", [(1, 2, 10, "3"), (3, 0, 5, "")]),
        ("chr1 0 16 569\nchr1 20 30 7\n", [(0, 0, 16, "569"), (0, 20, 30, "7")]),
        ("chr,start,end,score\nchr1,0,16,569\n", [(0, 0, 16, "569")]),
        ("chr1\t0\t16 569\nchr1\t20 000\t30 000\n", [(0, 0, 16_569, ""), (0, 20_000, 30_000, "")]),
        ("chr\tstart\tend\nchr1\t0\t16 569\n", [(0, 0, 16_569, "")]),
        ("chr1\t500\t1 200\n", [(0, 500, 1200, "")]),
    ],
)
def test_the_file_tells_which_of_two_readings_is_meant(text, rows, tmp_path):
    assert read(tmp_path, text) == rows


def test_well_formed_beds_are_read_as_written(tmp_path):
    """Each has one row that is clear, somewhere among others that alone might not be."""
    rng = random.Random(3)
    preambles = ["", "# a, b, c\n", 'track name="a; b; c"\n', "browser position chr1:1-9\n"]
    headers = [
        ["chrom", "chromStart", "chromEnd"],
        ["Chr", "Start position", "End position"],
        ["Chromosome", "Start (hg38)", "End (hg38)"],
        ["ref", "pos_start", "pos_end"],
    ]
    names = ["2", "500", "7157", "start_codon", "a,b,c", "a;b;c", "."]
    for _ in range(600):
        gaps = rng.choice([["\t"], [" "], ["  "], ["\t", " \t", "\t "]])
        width = rng.randrange(4)
        rows = [(0, 1000, 2000, *rng.choices(names, k=width))]
        for _ in range(rng.randrange(4)):
            start, end = sorted(rng.sample(range(rng.choice([4, 999, 9000])), 2))
            rows.append((rng.randrange(3), start, end, *rng.choices(names, k=width)))
        rng.shuffle(rows)
        table = [[CONTIGS[contig].name, *map(str, cells)] for contig, *cells in rows]
        if rng.randrange(2):
            table.insert(0, rng.choice(headers) + ["name", "score", "x"][: rng.choice([0, width])])
        text = rng.choice(preambles) + "".join(rng.choice(gaps).join(cells) + "\n" for cells in table)
        assert read(tmp_path, text) == [(*row, "")[:4] for row in rows], text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t0\t1.23E+08\n", "the end is '1.23E.08'. It may have been rounded"),
        ("chr1\t0\t1E+05\n", "rounded"),
        ("chr1\t0\t1.23457e+08\n", "rounded"),
        ("chr1\t0\t100.000\n", "thousands or decimals"),
        ("chr1 0 48 129 895\n", "columns or thousands"),
        ("chrom\tstart\tsize\tend\nchr1\t5\t9\t14\n", "line 1: .*in that order"),
        ("chr1\t0\t10.5\n", "digits alone"),
        ("chr1\t0\t1,23E+08\n", "digits alone"),
        ("chr1\t0\t1,234.567\n", "digits alone"),
        ("1 2 10 20\n2 2 30 40\n", "line 1: .*a contig or a row's number"),
        ('"1"\t2\t10\t20\n', "a contig or a row's number"),
        ("chrom\tstart\tend\n2\t1\t5000\t7000\n", "line 2: .*a contig or a row's number"),
        ("chr\tstrand\tstart\tend\n2\t1\t1000\t5000\n", "line 1: .*side by side"),
        ("id\tstart\tend\tchr\n1\t10\t50\t2\n", "side by side"),
        ("chr\tstart\tlength\n1\t10\t50\n", "side by side"),
        ("chr1,0,3,000\n", "',' may part columns or thousands"),
        ("chr,start,end\n1,2,000,3,000\n", "columns or thousands"),
        ("chr1 1000 2000\nchr1 0 16 569\n", "line 2: .*columns or thousands"),
        ("chr1\t100\t200 500\t+\n", "columns or thousands"),
        ("chr1\t100 200\t300000\t5\n", "columns or thousands"),
        ("chr1\t1 000\t2 000\nchr1\t100 200\tNA\t+\n", "line 2: .*columns or thousands"),
        ("chrZ\t100\t200\tstart_codon\n", "the contig 'chrZ'"),
        ("23\t1\t5000\t7157\n", "the contig '23'"),
        (SAM_HEADER + "chr1\t0\t5\t+\t.\n", "line 5: .*counts from 1"),
        (SAM_HEADER.replace("200000000", "7"), "line 2: chr1 has 7 bases here, but 200000000"),
        (SAM_HEADER, "holds no intervals"),
        ("chr1\t0\t5\n" + SAM_HEADER, "line 2"),
    ],
)
def test_what_may_be_misread_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_interval_list_without_its_header_is_not_taken_for_bed(tmp_path):
    with pytest.raises(InputError, match="starts with @SQ"):
        read(tmp_path, "chr1\t1\t5\t+\t.\n", "a.interval_list")


def test_mangled_rows_are_read_or_refused(tmp_path):
    rng = random.Random(2)
    words = ["chr1", "1", "2", "500", "1e+03", "start", "@SQ", "SN:2", "LN:\u00b2", *'\t\t\t ,;."#\n\u00a0']
    refused = 0
    for _ in range(1500):
        text = "chr1\t5\t9\n" * rng.randrange(2) + "".join(rng.choices(words, k=rng.randrange(9)))
        (tmp_path / "a").write_text(text, "utf-8")
        try:
            assert read_bed(tmp_path / "a", CONTIGS).bases
        except InputError:
            refused += 1
    assert 0 < refused < 1500

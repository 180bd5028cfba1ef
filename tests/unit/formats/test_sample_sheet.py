import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpiseq.engine.monitoring.progress import Progress
from mpiseq.errors import InputError, UsageError
from mpiseq.formats.sheet.sample_sheet import read_sample_sheet
from mpiseq.formats.sheet.samples import ReadGroup

HEADER = "patient,sex,status,sample,lane,fastq_1,fastq_2\n"
ROWS = "p,XY,0,a,L1,a1.fq,a2.fq\np,XY,1,b $x,L1,/reads/b.fq,\np,XY,0,a,L2,more/a1.fq,more/a2.fq\n"
SHEET = HEADER + ROWS


def read(folder, text):
    (folder / "sheet.csv").write_bytes(text.encode())
    return read_sample_sheet(folder / "sheet.csv", Progress(None))


def test_sarek_sheet(tmp_path):
    a, b = read(tmp_path, SHEET)
    assert [(s.name, s.sex, s.is_tumour) for s in (a, b)] == [("a", "XY", False), ("b $x", "XY", True)]
    assert [group.header_line for group in a.read_groups] == [
        f"@RG\tID:a.{lane}\tSM:a\tLB:a\tPL:ILLUMINA\tPU:a.{lane}" for lane in ("L1", "L2")
    ]
    assert a.lanes[1].files == (tmp_path / "more/a1.fq", tmp_path / "more/a2.fq")
    assert [str(file) for file in b.lanes[0].files] == ["/reads/b.fq"]


def test_patients_and_negative_controls(tmp_path):
    sheet = "Patient,sample,Negative control,fastq_1\np,a,TRUE,1.fq\np,b,0.0,2.fq\nNA,c,,3.fq\nNA,d,NA,4.fq\n"
    found = [(sample.patient, sample.is_control) for sample in read(tmp_path, sheet)]
    assert found == [("p", True), ("p", False), (None, False), (None, False)]
    with pytest.raises(InputError, match="line 2: the negative_control is 'water'"):
        read(tmp_path, sheet.replace("TRUE", "water"))


def test_accents_are_unified_in_names_but_not_in_paths(tmp_path):
    (sample,) = read(tmp_path, "sample,fastq_1\ne\u0301,e\u0301.fq\n\u00e9,b.fq\n")
    assert (sample.name, sample.lanes[0].files[0].name) == ("\u00e9", "e\u0301.fq")


@pytest.mark.parametrize(
    "text",
    [
        "sample,fastq_1,status,library\na,1.fq,NA,NA\nb,2.fq,1,l\n",
        "sample,fastq_1,fastq_2,lane\na,1.fq,NA,NA\n",
        "sample,fastq_1,patient\na,1.fq,NA\na,2.fq,p\n",
        "sample,fastq_1,library\na,1.fq,NA\na,2.fq,\n",
        *(f"sample,fastq_1,{title}\na,1.fq,NA\na,2.fq,NA\n" for title in ("lane", "id", "platform_unit")),
    ],
)
def test_na_is_an_empty_cell(text, tmp_path):
    assert read(tmp_path, text) == read(tmp_path, text.replace("NA", ""))


def test_na_that_works_as_a_label_keeps_its_read_group(tmp_path):
    (sample,) = read(tmp_path, "sample,fastq_1,lane,library,sex\nNA,1.fq,NA,NA,NA\n")
    assert sample.read_groups[0].header_line == "@RG\tID:NA.NA\tSM:NA\tLB:NA\tPL:ILLUMINA\tPU:NA.NA"
    assert read(tmp_path, "sample,fastq_1,status\nNA,1.fq,NA\n")[0].name == "NA"


def test_where_relative_paths_of_a_piped_sheet_start(tmp_path):
    text = b"sample,fastq_1\na,1.fq\n"
    os.mkfifo(named := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(named.write_bytes, text)
        assert read_sample_sheet(named, Progress(None))[0].lanes[0].files == (tmp_path / "1.fq",)
    reading, writing = os.pipe()
    os.write(writing, text)
    os.close(writing)
    assert read_sample_sheet(Path(f"/proc/self/fd/{reading}"), Progress(None))[0].lanes[0].files == (
        Path.cwd() / "1.fq",
    )
    os.close(reading)


def test_sheet_of_read_groups(data):
    (sample,) = read_sample_sheet(data / "na12878-lanes/lanes.tsv", Progress(None))
    assert len({group.id for group in sample.read_groups}) == 16
    assert sample.libraries == ["Solexa-18483", "Solexa-18484"]
    assert dict(sample.read_groups[0].fields)["PU"] == "20FUKAAXX100202.1"
    assert all(lane.paired and file.exists() for lane in sample.lanes for file in lane.files)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SHEET.replace("\n", "\r\n"),
        SHEET.replace("\n", "\r"),
        "sep=;\n" + SHEET.replace(",", ";"),
        SHEET.replace(",", "\t"),
        SHEET.replace(",", " , "),
        SHEET.replace("\n", ",,\n"),
        SHEET.replace("XY", '"male"'),
        SHEET.replace(",\n", ",NA\n"),
        SHEET.replace(",0,", ",0.0,"),
        HEADER.upper().replace("_", " ") + ROWS,
        "Run 7,,,,,,\n\n" + HEADER + ",,,,,,\n# note\n" + HEADER + ROWS + "\n\n",
    ],
)
def test_sheet_as_spreadsheets_save_it(text, tmp_path):
    assert read(tmp_path, text) == read(tmp_path, SHEET)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHEET + "p,XY,0,a,L1,c.fq,\n", "line 5: .*already has the lane 'L1', on line 2"),
        (SHEET + "p,XY,0,c,L1,more/../a2.fq,\n", "line 5: .*already the fastq_2 on line 2"),
        (SHEET + "p,XY,0,c,L1,c.fq,c.fq\n", "already the fastq_1 on line 5"),
        (SHEET + "q,XY,0,a,L3,c.fq,\n", "line 5: the patient .*'q' here, but 'p' on line 2"),
        (SHEET + "p,XX,0,a,L3,c.fq,\n", "line 5: the sex .*'XX' here, but 'XY'"),
        (SHEET + "p,XY,1,a,L3,c.fq,\n", "line 5: the status"),
        (SHEET + "p,2,0,c,L1,c.fq,\n", "the sex is '2'"),
        (SHEET + "p,XY,0,A,L1,c.fq,\n", "'A' would clash with those of 'a' on line 2"),
        (SHEET + "p,XY,0,a.g,L1,c.fq,\n", "would clash"),
        (SHEET + "p,XY,0,c/d,L1,c.fq,\n", "line 5: .*without a slash"),
        (SHEET + "p,XY,0,,L3,c.fq,\n", "line 5: the sample is empty"),
        (SHEET + "p,XY,0,c,c1.fq,c2.fq\n", "has 7 cells, but this row has 6"),
        (SHEET + 'p,XY,0,c,"L\t1",c.fq,\n', "invisible character"),
        (SHEET.replace("fastq_2", "fastq_r2"), "unknown column 'fastq_r2'"),
        (SHEET.replace("patient", "Sample"), "two columns are called sample"),
        (SHEET + "#N/A,XY,0,c,L1,c.fq,\n", "line 5: '#N/A' may be a name or mark a note"),
        ("sample,fastq_1,library\na,1.fq,l\na,2.fq,\n", "line 3: the library .*'empty' here"),
        ('sample,fastq_1,remark\na,1.fq,"open\nb,2.fq,\n', "Check its quotes"),
        ('"sample"\t"fastq_1"\n"1"\t"a"\t"1.fq"\n', "line 2: .*'1' is a row name from R"),
        ('"sample" "fastq_1"\n"1" "a" "1.fq"\n', "commas, semicolons or tabs.*write.csv"),
        (HEADER, "lists no samples"),
        (ROWS, "no header"),
    ],
)
def test_bad_sheet_is_refused_by_its_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "sample"),
    [("@RG\tID:x\tSM:y", None), (r"@RG\tID:x\tSM:y", "y"), ("SM:y ID:x", None), ("ID:x", "y")],
)
def test_read_group_spellings(text, sample):
    assert ReadGroup.parse(text, sample).header_line == "@RG\tID:x\tSM:y\tLB:y\tPL:ILLUMINA"


def test_read_group_keeps_given_tags():
    group = ReadGroup.parse(r"ID:x\tPL:ONT\tLB:l\tDS:run at:home", "y")
    assert group.header_line == "@RG\tID:x\tSM:y\tLB:l\tPL:ONT\tDS:run at:home"


@pytest.mark.parametrize(
    ("text", "sample", "message"),
    [
        ("SM:y", None, "needs an ID"),
        ("ID:x", None, "names no sample"),
        ("ID:x SM:y", "z", "SM:y, but --sample .*says z"),
        ("ID:x ID:y", "y", "twice"),
        ("ID=x", "y", "two-letter tag"),
        ("ID:x LIB:l", "y", "not one tag"),
        ("ID:x\tLB:", "y", "two-letter tag"),
        ("ID:x\n@CO", "y", "two-letter tag"),
    ],
)
def test_bad_read_group(text, sample, message):
    with pytest.raises(UsageError, match=message):
        ReadGroup.parse(text, sample)

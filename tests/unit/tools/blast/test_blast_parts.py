"""Reading queries, cutting batches, options and the estimate, without BLAST."""

import bz2
import gzip
import random
import shlex
import shutil
import tracemalloc
from itertools import islice

import pytest

from mpiseq.errors import InputError, UsageError
from mpiseq.tools.blast import batching, estimate, parsing, queries
from mpiseq.tools.blast.batching import Lengths
from mpiseq.tools.blast.objections import objections_of
from mpiseq.tools.blast.options import Options
from mpiseq.tools.blast.programs import PROGRAMS, Manual
from mpiseq.tools.blast.queries import Census, QueryFile
from mpiseq.tools.blast.query import Query
from mpiseq.tools.blast.search import threading_options
from tests.helpers.odd_fasta import odd_fasta

FASTA = b">a first\nACGTACGT\nACGT\n>b\nGGGG\n"
FASTQ = b"@a first\nACGTACGTACGT\n+\n@@@@IIIIIIII\n@b\nGGGG\n+b\n>III\n"
READ = [(b"a first", b"ACGTACGTACGT"), (b"b", b"GGGG")]
SAVINGS = {
    "plain": bytes,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "no last newline": bytes.rstrip,
    "blank lines": lambda text: (
        b"\n" + text.replace(b"\n>b", b"\n\n>b").replace(b"\n@b", b"\n\n@b") + b"\n \n"
    ),
    "trailing spaces": lambda text: text.replace(b"\n", b" \t\n"),
    "joined with boms": lambda text: text.replace(b"\n>b", b"\n\xef\xbb\xbf>b").replace(
        b"\n@b", b"\n\xef\xbb\xbf@b"
    ),
    "gzip": lambda text: gzip.compress(text[:9]) + gzip.compress(text[9:]),
    "bzip2": bz2.compress,
}


def read(*paths, warn=print):
    files = [
        file
        for path in paths
        for file in (queries.files_in(path) if path.is_dir() else [QueryFile(path, path.name)])
    ]
    census = queries.take_census(files, "nucleotide", "blastn needs bases", warn)
    found = [query[:2] for query in queries.stream(files)]
    assert (census.queries, census.letters) == (len(found), sum(len(letters) for _, letters in found))
    return found


def saved(folder, content, name="queries"):
    (folder / name).write_bytes(content)
    return folder / name


@pytest.mark.parametrize("text", [FASTA, FASTQ], ids=["fasta", "fastq"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_queries_are_read_however_they_were_saved(tmp_path, text, saving):
    assert read(saved(tmp_path, SAVINGS[saving](text))) == READ


def test_what_blast_skips_is_skipped(tmp_path):
    assert read(saved(tmp_path, b"; old\n>a first\n 1 ACGT ACGT\n# note\n 9 AC--GT\n>b\nGGGG")) == READ


@pytest.mark.parametrize("seed", range(20))
def test_no_block_boundary_cuts_a_query(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(queries, "_BLOCK_BYTES", rng.choice([1, 7, 50, 400]))
    records = [
        (b"q%d a>b" % n, bytes(rng.choices(b"ACGT", k=rng.choice([0, 1, 30, 200])))) for n in range(40)
    ]
    if seed % 2:
        text = b"".join(Query(title, letters, b"@" * len(letters)).as_fastq() for title, letters in records)
    else:
        wrapped = (
            [b">" + title, *(bases[at : at + 13] for at in range(0, len(bases), 13))]
            for title, bases in records
        )
        text = b"; a comment\n" * 3 + b"\n".join(line for lines in wrapped for line in lines)
    assert read(saved(tmp_path, text.replace(b"\n", rng.choice([b"\n", b"\r\n"])))) == records


@pytest.mark.parametrize("seed", range(30))
def test_odd_files_are_read_alike_in_blocks_of_any_size(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    sequences = [bytes(rng.choices(b"ACGT", k=150)) for _ in range(3)]
    files = [QueryFile(saved(tmp_path, odd_fasta(rng, sequences, 12, starts_bare=seed % 2)), "odd")]
    whole = list(queries.stream(files))
    assert len(whole) == 13
    monkeypatch.setattr(queries, "_BLOCK_BYTES", rng.choice([1, 7, 50]))
    assert list(queries.stream(files)) == whole


def test_skipped_characters_and_an_empty_file_among_others_get_a_warning(tmp_path):
    warnings = []
    dotted, empty = saved(tmp_path, FASTA.replace(b"GG", b"G.G")), saved(tmp_path, b"", "none.fa")
    assert read(dotted, empty, warn=warnings.append) == READ
    assert [warning.split(". ")[0] for warning in warnings] == [
        "queries: record 2 (b) has '.' in its sequence",
        "none.fa holds no sequence.",
    ]


def test_a_fastq_title_is_never_taken_for_a_gap():
    assert Query(b"?1", b"A", b"I").as_fasta() == b">?_?1\nA\n"


def repeated(folder, before, mebibytes, after):
    middle = gzip.compress(b"ACGT" * (1 << 18)) * mebibytes
    return saved(folder, gzip.compress(before) + middle + gzip.compress(after))


def test_a_chromosome_may_be_on_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "LONGEST_LINE", 1000)
    monkeypatch.setattr(parsing, "_BYTES_IN_MEMORY", 1 << 20)
    path = repeated(tmp_path, b">chr1\n", 3, b"\r\n>chrM\nGG")
    assert read(path) == [(b"chr1", b"ACGT" * (3 << 18)), (b"chrM", b"GG")]


@pytest.mark.parametrize(
    ("before", "message"),
    [
        (b">a ", "a title or comment of over 16 MiB"),
        (FASTA + b">c ", "a title or comment of over 16 MiB"),
        (b"; ", "a title or comment of over 16 MiB"),
        (FASTQ + b"@c ", "a title or comment of over 16 MiB"),
        (b"@a\n", "a line of over 16 MiB"),
        (b">a\n", "a sequence of over"),
    ],
)
def test_what_is_too_long_is_refused_before_it_fills_the_memory(tmp_path, monkeypatch, before, message):
    monkeypatch.setattr(parsing, "LONGEST_QUERY", 150 << 20)
    monkeypatch.setattr(parsing, "_BYTES_IN_MEMORY", 1 << 20)
    path = repeated(tmp_path, before, 1024, b"\nACGT\n")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"queries has {message}"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 150 << 20
    finally:
        tracemalloc.stop()


def test_long_titles_end_a_batch():
    every = [Query(b"t" * (1 << 20), b"ACGT")] * 40
    batches = batching.cut(every, Lengths(1000, 1000, 1000), 160, 1, {})
    assert [len(batch.queries) for batch in batches] == [16, 16, 8]


@pytest.mark.parametrize("letters", [b"", b"EEEE", b"AC"])
def test_no_batch_holds_only_what_blastx_takes_for_empty(letters):
    every = [Query(b"q", part) for part in (letters, b"ACGT", letters, b"ACGT", letters)]
    batches = batching.cut(every, Lengths(1, 1, 1, 1, "nucleotide"), 8 + 3 * len(letters), 1, {})
    assert [len(batch.queries) for batch in batches] == [2, 3]


@pytest.mark.parametrize("repeat", [b"GAGAGT", b"A", b"GGN", b"TTAC"])
def test_a_protein_in_the_letters_of_dna_gets_only_a_warning(tmp_path, repeat):
    warnings = []
    files = [QueryFile(saved(tmp_path, b">silk\n" + repeat * 60), "silk.fa")]
    assert queries.take_census(files, "protein", "blastp needs them", warnings.append).queries == 1
    assert warnings[0].startswith("silk.fa looks like nucleotide sequences")


@pytest.mark.parametrize(
    ("options", "titles", "message"),
    [
        ("-parse_deflines", ["a", "b", "A again"], r"record 3 \(A\) has the ID of another query"),
        ("-parse_deflines", ["1ABC_A", "1ABC_a", "pdb|1abc|A"], r"record 3 .* has the ID of another query"),
        ("-parse_deflines", ["gi|5|gb|AB000001.1|", "gi|5"], r"record 2 .* has the ID of another query"),
        ("-parse_deflines", ["Query_1 named", ""], r"record 2.* has the ID of another query"),
        ("-outfmt 5", ["a Müller", "b β-lactamase"], r"record 2 \(b\) has 'β' in its title"),
        ("-outfmt 16", ["a 项目"], r"record 1 \(a\) has '项' in its title"),
    ],
)
def test_a_query_that_blast_would_misreport_is_named(tmp_path, options, titles, message):
    files = [QueryFile(saved(tmp_path, "".join(f">{title}\nACGT\n" for title in titles).encode()), "q")]

    def census(options):
        objections = objections_of(PROGRAMS["blastn"], Options.parse(options.split()))
        return queries.take_census(files, "nucleotide", "", objections=objections)

    assert census("-outfmt 15").queries == len(titles)
    with pytest.raises(InputError, match=message):
        census(options)


@pytest.mark.parametrize("packing", [None, "tar", "gztar", "zip"])
def test_a_folder_or_archive_gives_its_sequence_files(tmp_path, packing):
    path = tmp_path / "folder"
    path.mkdir()
    for name, content in {
        "1.fa": FASTA,
        "2.fq.gz": gzip.compress(FASTQ),
        "README": b"Hi",
        "._1.fa": b"\0",
    }.items():
        saved(path, content, name)
    if packing:
        path = tmp_path / shutil.make_archive(tmp_path / "packed", packing, path)
    warnings = []
    assert read(path, warn=warnings.append) == READ * 2
    assert len(warnings) == 1
    assert "README is neither FASTA nor FASTQ" in warnings[0]


def test_a_tar_file_that_ends_between_its_members_is_refused(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in "ab":
        saved(tmp_path / "folder", FASTA, f"{name}.fa")
    path = tmp_path / shutil.make_archive(tmp_path / "packed", "tar", tmp_path / "folder")
    path.write_bytes(path.read_bytes()[: path.read_bytes().index(FASTA) + 512])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_a_list_names_files_from_its_own_folder(tmp_path):
    path = saved(tmp_path, b"\xef\xbb\xbfa b.fa\r\n\r\n# later\r\n/data/c.fa ", "all.query-list")
    assert list(map(str, queries.listed_in(path, path))) == [f"{tmp_path}/a b.fa", "/data/c.fa"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no sequence"),
        (b">a\n>b\n", "holds no sequence"),
        (b"NM_000546\n", "neither FASTA nor FASTQ"),
        (b"LOCUS SCU49845 5028 bp DNA\n", "neither FASTA nor FASTQ"),
        (FASTQ.replace(b"GGGG", b"GG-G"), r"record 2 \(b\) has '-'"),
        (FASTA.rstrip() + FASTA, r"record 2 \(b\) has '>'.*a line of its own"),
        (b">a\nAC\0GT\n", r"record 1 \(a\) has '\\x00'"),
        (FASTA.decode().encode("utf-16"), "is UTF-16"),
        (FASTQ[:-3], "record 2 is not FASTQ's four lines"),
        (FASTQ + b"@c\n", "record 3 is not FASTQ's four lines"),
        (gzip.compress(FASTA)[:-5], "cut short"),
        (b">a\nMEEPQSDPSVEPPLSQETFSDLWKLL\n", "holds protein sequences"),
    ],
)
def test_bad_queries_are_refused_by_name(tmp_path, content, message):
    with pytest.raises(InputError, match=f"queries.*{message}"):
        read(saved(tmp_path, content))


@pytest.mark.parametrize("seed", range(100))
def test_batches_hold_each_query_once_however_a_job_is_resumed(seed):
    rng = random.Random(seed)
    every = [Query(b"%d" % n, b"A" * rng.choice([0, 5, 40, 900])) for n in range(rng.randrange(80))]
    every.insert(rng.randrange(len(every) + 1), Query(b"never empty", b"A"))
    grain, done = rng.choice([1, 100]), []
    for is_last in (False, False, True):
        lengths = Lengths(rng.randint(100, 2000), rng.randint(1, 100), 100, grain)
        letters = sum(len(query.letters) for query in every) - sum(batch.letters for batch in done)
        finished = {batch.start: batch.stop for batch in done}
        batches = batching.cut(every, lengths, letters, rng.randint(1, 5), finished)
        done += [batch for batch in batches if is_last or rng.random() < 0.5]
    done.sort(key=lambda batch: batch.start)
    assert [query for batch in done for query in batch.queries] == every
    assert all(batch.letters and batch.queries == every[batch.start : batch.stop] for batch in done)


def test_batches_shrink_towards_the_end_unless_each_has_its_file():
    every = [Query(b"q", b"A" * 500)] * 2000

    def sizes(is_fixed, processes, finished):
        lengths = batching.choose_lengths(
            "blastp",
            Options.parse([]),
            10**7,
            10**6,
            batch_len=50_000,
            is_fixed=is_fixed,
            blast_batch_size=None,
        )
        letters = 10**6 - 500 * sum(stop - start for start, stop in finished.items())
        return {
            batch.number: batch.letters
            for batch in batching.cut(every, lengths, letters, processes, finished)
        }

    shrinking = list(sizes(False, 4, {}).values())
    assert shrinking == sorted(shrinking, reverse=True)
    assert shrinking[0] == 50_000
    assert sum(shrinking[-4:]) < 8000
    assert sizes(True, 4, {}) == sizes(True, 64, {}) == dict.fromkeys(range(20), 50_000)
    assert list(sizes(True, 4, {0: 100, 200: 300})) == [1, *range(3, 20)]


def test_queries_are_read_only_as_batches_are_wanted():
    source = iter([Query(b"q", b"A" * 10)] * 10_000)
    list(islice(batching.cut(source, Lengths(100, 100, 100), 100_000, 1, {}), 3))
    assert len(list(source)) > 9950


def test_queries_that_change_under_a_job_are_noticed():
    with pytest.raises(InputError, match="changed while"):
        list(batching.cut([Query(b"q", b"ACGT")], Lengths(9, 9, 9), 5, 1, {}))


def test_threads_are_for_few_batches_and_for_a_database_that_does_not_fit():
    assert batching.threads_per_process(64, 32, 1000, True) == 1
    assert batching.threads_per_process(64, 32, 10, True) == 4
    assert batching.threads_per_process(64, 32, 1000, False) == 16
    assert threading_options(4, Manual("2.12.0+", [], 1)) == ["-num_threads", "4"]
    assert threading_options(4, Manual("2.16.0+", [], 2)) == ["-num_threads", "4", "-mt_mode", "2"]


def test_options_reach_blast_unchanged():
    options = Options.parse(
        shlex.split("-penalty -3 -dust '20 64 1' -ungapped -outfmt='10 qseqid' -num_threads 4")
    )
    assert options.words() == ["-penalty", "-3", "-dust", "20 64 1", "-ungapped"]
    assert (options.format, options.fields, options.delimiter, options.threads) == (10, ["qseqid"], ",", 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-remote", "cannot hold -remote"),
        ("-evalue 1 -out=x", "cannot hold -out:"),
        ("-in_pssm x", "cannot hold -in_pssm"),
        ("-outfmt 13", "a file for each query"),
        ("-outfmt 6 qseqid", "quote a value"),
        ("--evalue 1", "one dash"),
        ("-evalue 1 -evalue 2", "twice"),
    ],
)
def test_options_that_cannot_work_are_refused_by_name(text, message):
    with pytest.raises(UsageError, match=message):
        Options.parse(text.split())


def test_an_estimate_does_not_multiply_the_cost_of_a_small_samples_scans():
    every, census = [Query(b"q", b"A" * 100)] * 4000, Census(4000, 400_000, "", False)
    _, sample = estimate.draw_sample(every, census, 100_000)
    assert list(map(len, sample)) == [100] * 4
    # A scan takes 5 s, and 1,000 letters 1 s.
    model = estimate.Model.fit(100_000, 5, [estimate.Timing(10_000, 15)] * 4)
    lengths = Lengths(100_000, 10_000, 100_000)
    assert model.predict(census, lengths, 2, 1).wall_seconds == pytest.approx((4 * 5 + 400) / 2)
    assert model.predict(census, lengths, 1000, 1).wall_seconds == pytest.approx(15)

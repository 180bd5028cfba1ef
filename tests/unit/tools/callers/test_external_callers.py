import gzip
import json

import pytest

from mpiseq.errors import ResourceError, ToolError, UsageError
from mpiseq.formats import bgzf
from mpiseq.formats.contigs import Interval
from tests.helpers import external_calling as fixtures
from tests.helpers.calling import (
    call_at,
    region,
    whole,
)
from tests.helpers.external_calling import GROUP, HEADER, HLA, SAMPLE, script, tabbed, writing

folder, start, genome = fixtures.folder, fixtures.start, fixtures.genome


def test_placeholders_are_replaced_once_and_inside_words(genome, folder, start):
    reference, records = genome
    body = f"""
import json
json.dump([sys.argv[3:], open(sys.argv[2][4:]).read()], open(sys.argv[0] + ".json", "w"))
open(sys.argv[1], "w").write({HEADER!r})"""
    command = script(folder, body), "{vcf}", "bed={bed}", "{sample}/{ploidy}", "{print $1}", "x{bam}"
    caller = start(reference, "command", command=command, arguments=("--more",))
    caller.call(
        region(records, [Interval(0, 100, 200), Interval(0, 900, 1100), Interval(0, 3900, 3950)], **GROUP)
    )
    (named, braces, bam, more), bed = json.loads((folder / "caller.py.json").read_text())
    assert (named, braces, more) == (f"{SAMPLE}/2", "{print $1}", "--more")
    assert bam.startswith(f"x{folder}/scratch/")
    assert bed == tabbed(f"{HLA} 0 1600", f"{HLA} 3400 4000")

    before = caller.version
    script(folder, "pass")
    assert start(reference, "command", command=command).version != before


LINE = tabbed("2 1001 . A C 9 . . GT 0/1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "wrote no VCF"),
        ("", "is empty"),
        ("Usage: caller\n", "not ##fileformat"),
        ("##fileformat=VCFv4.2\n", "truncated"),
        (HEADER + LINE[:-2], "truncated"),
        (HEADER + "2\t1001\n", "truncated or malformed line, which starts '2 1001'"),
        (gzip.compress((HEADER + LINE).encode(), mtime=0)[:-9], "truncated"),
        (bgzf.compress((HEADER + LINE).encode()), "truncated"),
        (HEADER + "chr" + LINE, "reference lacks, chr2"),
        (HEADER + HLA + LINE[1:], "not in the region"),
        (HEADER + LINE.replace("1001", "4001"), "within the contig"),
        (HEADER.replace("other", "a\tb"), "11 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_wrong_result_is_an_error_despite_status_0(genome, folder, start, content, cause):
    reference, records = genome
    command = ("true", "{bam}", "{vcf}")
    if content is not None:
        command = writing(folder, content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ToolError, match=f"region from 2:1, but .*{cause}"):
        start(reference, "command", command=command).call(region(records, [Interval(1, 0, 4000)]))


def test_a_failing_command_is_quoted_and_runs_only_where_there_are_reads(genome, start):
    reference, records = genome
    caller = start(
        reference, "command", command=("sh", "-c", "echo no licence >&2; exit 3", "{bam}", "{vcf}")
    )
    task = region(records, whole(reference))
    with pytest.raises(ToolError, match=r"status 3\s+no licence"):
        caller.call(task)
    assert not len(call_at(caller, task, {}))
    assert not len(call_at(caller, task, {2: [Interval(1, 3000, 4000)]}))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("command", {}, "go together"),
        ("freebayes", {"command": "x {bam} {vcf}"}, "go together"),
        ("command", {"command": "true {bam}"}, "lacks {vcf}"),
        ("command", {"command": "true {vcf}"}, "lacks {bam}"),
        ("command", {"command": "true {bam} > {vcf}"}, "no shell"),
        ("command", {"command": "true {bam} >{vcf}"}, "no shell"),
        ("command", {"command": "true {bam} {vcf}", "gvcf": True}, "drop --gvcf"),
        ("freebayes", {"gvcf": True}, "drop --gvcf"),
        ("bcftools", {"gvcf": True}, "drop --gvcf"),
        ("freebayes", {"arguments": "-0r 2"}, "use --targets"),
        ("freebayes", {"arguments": "--reg=2"}, "use --targets"),
        ("freebayes", {"arguments": "-C 3 -p1"}, "--ploidy"),
        ("freebayes", {"arguments": "--gvcf"}, "gVCF"),
        ("gatk", {"arguments": "-L 2"}, "use --targets"),
        ("gatk", {"arguments": "--bam-output x.bam"}, "same file"),
        ("bcftools", {"arguments": "-r 2"}, "-r not recognized"),
        ("bcftools", {"arguments": "--prior 0.1"}, "the word `call`"),
        ("bcftools", {"arguments": "call -o x"}, "-o not recognized"),
        ("bcftools", {"arguments": "more.bam"}, "not an option"),
        ("bcftools", {"arguments": "-a INFO/NMBZ"}, "without tags"),
        ("bcftools", {"arguments": "-a NOTHING"}, "(?s)does not accept.*NOTHING"),
    ],
)
def test_wrong_options_are_refused_before_any_work(genome, start, name, options, message):
    split = {key: value if value is True else tuple(value.split()) for key, value in options.items()}
    with pytest.raises(UsageError, match=message):
        start(genome[0], name, **split)


def test_missing_programs_and_impossible_ploidy(genome, folder, start, monkeypatch):
    reference, _ = genome
    with pytest.raises(UsageError, match=r"put \{ploidy\}"):
        start(reference, "command", command=("true", "{bam}", "{vcf}")).check_ploidy(1)
    monkeypatch.setenv("PATH", str(folder))
    for name, command in ("freebayes", ()), ("gatk", ()), ("command", ("absent", "{bam}", "{vcf}")):
        with pytest.raises(ResourceError, match="not on the PATH"):
            start(reference, name, command=command)

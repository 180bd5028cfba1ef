"""Outside callers, with the real freebayes and bcftools."""

import gzip
import json
import os
import random
import shutil
import subprocess
from itertools import pairwise

import pytest

from mpiseq.errors import UsageError
from mpiseq.formats import bgzf
from mpiseq.formats.contigs import Interval
from mpiseq.tools.callers.base import CallStats
from tests.helpers import external_calling as fixtures
from tests.helpers.calling import (
    call_at,
    genotypes,
    load,
    open_reference,
    region,
    rows,
    tiles,
    whole,
    write_reference,
)
from tests.helpers.external_calling import GROUP, HEADER, HLA, SAMPLE, script, stacks, tabbed, writing
from tests.helpers.support import require
from tests.helpers.targeting import by_the_rule, call_by_base, crowded_sample, random_ploidies

folder, start, genome = fixtures.folder, fixtures.start, fixtures.genome


def reread(folder, caller, *calls):
    """The header, once bcftools has found everything in the lines declared."""
    header = caller.header(SAMPLE, [line for piece in calls for line in piece.declarations])
    text = header + b"".join(piece.data for piece in calls)
    result = subprocess.run([require("bcftools"), "view", "-Ou"], input=text, capture_output=True, check=True)
    assert b"not defined" not in result.stderr
    assert os.fsencode(folder) not in header
    return header.decode()


@pytest.mark.parametrize("name", ["na12878-wgs", "na12878-lanes"])
def test_freebayes_in_pieces_gives_the_sites_and_genotypes_of_one_run(data, folder, start, name):
    bam = data / name / "steps/markdup.bam"
    reference = open_reference(shutil.copyfile(data / name / "ref.fa", folder / "ref.fa"))
    command = [require("freebayes"), "-f", reference.fasta, bam]
    plain = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    expected = [line.split("\t") for line in plain.splitlines() if line[0] != "#"]

    caller, records = start(reference, "freebayes"), load(bam)
    calls = [caller.call(region(records, [tile], padding=caller.padding)) for tile in tiles(reference, 2000)]
    assert len(expected) > 300
    assert genotypes(rows(*calls)) == genotypes(expected)
    assert "fileDate" not in reread(folder, caller, *calls)


def test_freebayes_takes_odd_names_targets_and_ploidy_by_interval(genome, start):
    require("freebayes")
    reference, records = genome
    caller, task = start(reference, "freebayes"), region(records, whole(reference), **GROUP)
    small = [Interval(0, at, at + 1) for at in range(0, 2000, 2)]
    calls = call_at(caller, task, {2: [*small, Interval(1, 0, 4000)], 3: [Interval(0, 3000, 3001)]})
    assert [(*row[:2], row[5]) for row in genotypes(rows(calls))] == [
        (HLA, "1001", "1/1"),
        (HLA, "3001", "1/1/1"),
        ("2", "1001", "1/1"),
    ]
    assert calls.spans.starts.tolist() == [1000, 3000, 1000]
    assert calls.stats == CallStats(snps=3, transitions=3)
    assert not len(call_at(caller, task, {2: [Interval(0, 0, 1000), Interval(0, 1001, 3000)]}))
    assert caller.version.startswith("freebayes v1.")
    assert not len(start(reference, "freebayes", arguments=("-C", "13")).call(task))


def test_freebayes_gives_the_lines_of_whole_runs_that_reach_the_targets(folder, start):
    require("freebayes")
    genome, reference, records = crowded_sample(folder, 0)
    caller = start(reference, "freebayes")
    uncut = {ploidy: rows(caller.call(region(records, whole(reference), ploidy))) for ploidy in (1, 2)}
    ploidies = random_ploidies(0, genome, uncut[2], [0, 1, 2])
    expected = by_the_rule(genome, uncut, ploidies)
    assert any(not ploidies[int(line[1]) - 1] for line in expected)
    for size in 700, len(genome):
        assert genotypes(call_by_base(caller, reference, records, ploidies, size)) == genotypes(expected)


def test_freebayes_beside_ambiguous_and_lower_case_reference_bases(folder, start):
    require("freebayes")
    bases = "".join(random.Random(0).choices("acgt", k=2000))
    reference = write_reference(folder, {"c": f"{bases[:1001]}R{bases[1002:]}"})
    records = stacks(reference, [(0, 500), (0, 1000), (0, 1500)])
    found = rows(start(reference, "freebayes").call(region(records, whole(reference), **GROUP)))
    assert {"501", "1501"} <= {row[1] for row in found}
    assert set("".join(row[3] + row[4] for row in found)) <= set("ACGTN")


def test_the_cap_counts_no_duplicates_but_the_program_sees_them(genome, start):
    require("freebayes")
    reference, _ = genome

    def call(flag):
        task = region(stacks(reference, [(0, 1000)], 600, flag), whole(reference), **GROUP)
        calls = start(reference, "freebayes", arguments=("--use-duplicate-reads",)).call(task)
        [row] = rows(calls)
        return int(row[9].split(":")[1]), calls.stats.capped_reads

    depth, capped = call(0)
    assert 150 < depth < 250
    assert depth + capped == 600
    assert call(0x400) == (600, 0)


def test_a_real_pipeline_as_the_command(genome, folder, start):
    reference, records = genome
    pipeline = 'bcftools mpileup -f "$0" -T "$1" "$2" | bcftools call -mv --ploidy "$3" -Oz -o "$4"'
    require("bcftools")
    command = "sh", "-c", pipeline, "{reference}", "{bed}", "{bam}", "{ploidy}", "{vcf}.gz"
    caller = start(reference, "command", command=command)
    calls = caller.call(region(records, [Interval(1, 0, 4000)], ploidy=1, **GROUP))
    assert [(*row[:2], row[5]) for row in genotypes(rows(calls))] == [("2", "1001", "1")]
    header = reread(folder, caller, calls)
    assert "ID=DP4" in header
    assert "Command" not in header
    assert header == caller.header(SAMPLE, calls.declarations[::-1] * 2).decode()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda text: bgzf.compress(text) + bgzf.EOF])
def test_a_careless_vcf_becomes_a_sound_one(genome, folder, start, pack):
    reference, records = genome
    text = HEADER.replace("\tFORMAT\tother", "") + tabbed(
        "2 900 rs1 aRc A 9 Low X=1;FLAG", "2 20 . A <DEL> . . END=90", "2 2001 . A C . . ."
    )
    caller = start(reference, "command", command=writing(folder, pack(text.encode())))
    calls = caller.call(region(records, [Interval(1, 0, 2000)]))
    assert calls.data.decode() == tabbed(
        "2 20 . A <DEL> . . END=90 GT .", "2 900 rs1 ANC A 9 Low X=1;FLAG GT ."
    )
    assert calls.spans.ends.tolist() == [90, 902]
    assert "ID=FLAG,Number=0,Type=Flag" in reread(folder, caller, calls)


def test_freebayes_is_asked_about_its_arguments(genome, start):
    require("freebayes")
    with pytest.raises(UsageError, match=r"(?s)does not accept.*--no-such"):
        start(genome[0], "freebayes", arguments=("--no-such",))


# It stands in for GATK: it notes what it was given, and answers with text in GATK's layout.
GATK = """
import json, shutil
if sys.argv[1:] == ["--version"]:
    sys.exit(print("The Genome Analysis Toolkit (GATK) v4.6.1.0\\nHTSJDK Version: 4.1.3"))
assert sys.argv[1] == "HaplotypeCaller"
options = dict(zip(sys.argv[2::2], sys.argv[3::2]))
assert 2 * len(options) + 2 == len(sys.argv)
fasta = options["--reference"]
beside = [open(path).read() for path in (fasta + ".fai", fasta[:-2] + "dict")]
json.dump([options, beside], open(sys.argv[0] + ".json", "w"))
shutil.copyfile(sys.argv[0] + ".vcf", options["--output"])
"""


def test_a_gvcf_covers_each_base_once_however_it_is_cut(genome, folder, start, monkeypatch):
    reference, records = genome
    bases = reference.fetch(Interval(1, 0, 4000)).decode()

    def block(first, last):
        return (
            f"2 {first} . {bases[first - 1]} <NON_REF> . . END={last} GT:DP:GQ:MIN_DP:PL 0/0:9:21:8:0,21,300"
        )

    deletion = f"2 1000 . {bases[999:1004]} {bases[999]},<NON_REF> 90 . DP=9 GT:PL 0/1:90,0,90,99,99,200"
    band = "##GVCFBlock20-30=minGQ=20(inclusive),maxGQ=30(exclusive)\n"
    header = HEADER.replace("#CHROM", f'{band}##GATKCommandLine=<ID=HaplotypeCaller,Date="today">\n#CHROM')
    (folder / "gatk.vcf").write_text(header + tabbed(block(1, 999), deletion, block(1005, 4000)))
    script(folder, GATK, "gatk")
    (folder.parent / "bin").symlink_to(folder)  # PATH cannot hold a colon.
    monkeypatch.setenv("PATH", str(folder.parent / "bin"), prepend=os.pathsep)
    caller = start(reference, "gatk", gvcf=True, arguments=("--native-pair-hmm-threads", "2"))

    edges = [0, 1, 999, 1002, 1005, 3000, 4000]
    calls = [caller.call(region(records, [Interval(1, *ends)], 1, **GROUP)) for ends in pairwise(edges)]
    assert b"".join(piece.data for piece in calls).decode() == tabbed(
        block(1, 1), block(2, 999), deletion, block(1005, 1005), block(1006, 3000), block(3001, 4000)
    )
    assert [end for piece in calls for end in piece.spans.ends] == [1, 999, 1004, 1005, 3000, 4000]
    assert sum((piece.stats for piece in calls), CallStats()) == CallStats(indels=1)
    header = reread(folder, caller, *calls)
    assert header.count(band) == 1
    assert "GATK 4.6.1.0" in header
    assert "today" not in header

    options, (fai, dictionary) = json.loads((folder / "gatk.json").read_text())
    assert (options["--emit-ref-confidence"], options["--sample-ploidy"]) == ("GVCF", "1")
    assert options["--native-pair-hmm-threads"] == "2"
    assert fai.startswith(HLA)
    assert f"@SQ\tSN:{HLA}\tLN:4000" in dictionary

    targets = [Interval(1, 10, 20), Interval(1, 30, 40)]
    assert caller.call(region(records, targets)).data.decode() == tabbed(block(11, 20), block(31, 40))
    under_the_deletion = call_at(
        caller, region(records, [Interval(1, 0, 4000)]), {2: [Interval(1, 1002, 1010)]}
    )
    assert under_the_deletion.data.decode() == tabbed(deletion, block(1005, 1010))

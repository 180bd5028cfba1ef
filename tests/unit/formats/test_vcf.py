import random
import subprocess

import pysam

from mpiseq.formats import vcf
from mpiseq.formats.vcf import Variant, normalise
from tests.helpers.calling import write_reference
from tests.helpers.support import require

DETAILS = (b"30", b".", b".", b"GT", b"0/1")
GENOTYPE = vcf.Field("FORMAT", "GT", "1", "String", "Genotype")


def test_normal_forms_are_those_of_bcftools_norm(tmp_path):
    rng = random.Random(1)

    def repeats(count):
        return "".join(
            "".join(rng.choices("ACG", k=rng.randint(1, 3))) * rng.randint(1, 4) for _ in range(count)
        )

    bases = "T" + repeats(100)
    reference = write_reference(tmp_path, {"c": bases})
    variants = []
    for start in range(1, len(bases) - 12):
        ref = bases[start : start + rng.randint(1, 12)]
        edits = [(rng.randint(1, len(ref)), rng.randint(0, 3), rng.choice(["", ref[-2:], "T"])) for _ in "12"]
        alts = {ref[:at] + added + ref[at + removed :] for at, removed, added in edits[: rng.randint(1, 2)]}
        if ref not in alts:
            variants.append(Variant(0, start, tuple(a.encode() for a in (ref, *sorted(alts))), DETAILS))
    text = vcf.header("test", reference.contigs, [GENOTYPE], "s")
    text += b"".join(variant.line(reference.contigs) for variant in variants)

    command = [require("bcftools"), "norm", "-f", reference.fasta]
    output = subprocess.run(command, input=text, capture_output=True, check=True).stdout
    ours = [normalise(variant, reference, 500) for variant in variants]
    assert sum(new.start < old.start for new, old in zip(ours, variants, strict=True)) > 10
    assert sum(new.start > old.start for new, old in zip(ours, variants, strict=True)) > 10
    expected = [line for line in output.splitlines(keepends=True) if not line.startswith(b"#")]
    assert sorted(variant.line(reference.contigs) for variant in ours) == sorted(expected)


def test_the_shift_stops_at_its_bound_and_at_the_start_of_the_contig(tmp_path):
    reference = write_reference(tmp_path, {"c": "A" * 50})
    deletion = Variant(0, 30, (b"AAA", b"AA"), DETAILS)
    assert normalise(deletion, reference, 10)[1:3] == (20, (b"AA", b"A"))
    assert normalise(deletion, reference, 100)[1:3] == (0, (b"AA", b"A"))


def test_names_reach_a_reader_of_the_header_unchanged(tmp_path):
    reference = write_reference(tmp_path, {"HLA-A*01:01": "ACGT", "1": "AC"})
    contigs = [reference.contigs[0]._replace(md5="0" * 32), reference.contigs[1]]
    (tmp_path / "a.vcf").write_bytes(vcf.header("test", contigs, [GENOTYPE], 'Zoë {0} "%s", b'))
    with pysam.VariantFile(tmp_path / "a.vcf") as file:
        assert list(file.header.samples) == ['Zoë {0} "%s", b']
        assert [(c.name, c.length) for c in file.header.contigs.values()] == [("HLA-A*01:01", 4), ("1", 2)]

import random
import subprocess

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

"""Reading the BAM and CRAM files of samtools."""

import random
import subprocess

import pytest

from mpiseq.errors import InputError
from tests.helpers.calling import reference_of
from tests.helpers.ingesting import read_all
from tests.helpers.support import require


@pytest.mark.parametrize("kind", ["-b", "-C"])
def test_damage_anywhere_is_found(data, tmp_path, kind):
    fasta, path = data / "na12878-lanes/ref.fa", tmp_path / "a"
    command = [require("samtools"), "view", kind, "-T", fasta, data / "na12878-lanes/steps/markdup.bam"]
    content = subprocess.run(command, capture_output=True, check=True).stdout
    contigs = reference_of(fasta).contigs
    path.write_bytes(content)
    records, readings = read_all(path, 100_000, contigs, fasta)
    assert (len(records), readings) == (24_373, 1)
    for at in random.Random(1).sample(range(10_000, len(content) - 100), 2):
        for middle in (bytes([content[at] ^ 1]), b""):
            path.write_bytes(content[:at] + middle + content[at + 1 :])
            with pytest.raises(InputError, match="damaged"):
                read_all(path, 100_000, contigs, fasta)

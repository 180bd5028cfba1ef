"""Every reader names a compressed file that is damaged, whatever its codec."""

import pytest
from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.formats.fasta import read_fasta
from mpiseq.formats.text import read_lines
from mpiseq.formats.vcf.known_vcf import check_header
from mpiseq.planning import input_sizes
from mpiseq.tools.recalibration import Table

READERS = {
    "fasta": lambda path: list(read_fasta(path)),
    "lines": read_lines,
    "known sites": lambda path: check_header(path, []),
    "recalibration table": Table.parse,
    "size": lambda path: input_sizes.bases_in(path, len),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("codec", ["gz", "bz2", "xz", "zst"])
@pytest.mark.parametrize("rest", [b"", b"\xff" * 100], ids=["cut", "overwritten"])
def test_damage_is_named(tmp_path, reader, codec, rest):
    path = tmp_path / f"input.{codec}"
    with xopen(path, "wb", threads=0) as file:
        file.write(b">a\nACGT\n" * 100)
    path.write_bytes(path.read_bytes()[:10] + rest)
    with pytest.raises(InputError, match=rf"input\.{codec}.* cut short or damaged"):
        READERS[reader](path)

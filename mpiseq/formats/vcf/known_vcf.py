"""Reading a VCF of known sites, and checking it against the reference."""

import codecs
import contextlib
import hashlib
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from mpiseq.arrays import I64, Bool
from mpiseq.errors import InputError
from mpiseq.formats.bgzf.line_pieces import LONGEST_LINE, check_line
from mpiseq.formats.contigs import Contig, other_spelling, unknown_contig
from mpiseq.formats.headers import header_too_large, most_header_bytes
from mpiseq.formats.intervals import CONTIG_STRIDE
from mpiseq.formats.text import explaining_read_errors
from mpiseq.formats.vcf import _known_sites
from mpiseq.formats.vcf.accessions import contig_of_accession
from mpiseq.system import traffic

_HASHED_BYTES = 16 << 20
_CONTIG_FIELD = re.compile(r"[<,](ID|length)=([^,>]+)")


class Rows(NamedTuple):
    """Rows in the file's order. Their spans lie on one axis, with the contigs CONTIG_STRIDE apart."""

    starts: I64
    ends: I64
    may_be_indel: Bool
    alleles: NDArray[np.object_]
    """REF, a tab and ALT of each row that may hold an indel."""


def fingerprint(path: Path) -> str:
    """Changes when the file does. A large file is not read through, and is known by its time as well."""
    with _opened(path) as file:
        status, digest = path.stat(), hashlib.sha256(file.read(_HASHED_BYTES)).hexdigest()[:16]
    time = f", modified at {status.st_mtime_ns}" if status.st_size > _HASHED_BYTES else ""
    return f"{status.st_size} bytes, digest {digest}{time}"


def check_header(path: Path, contigs: Sequence[Contig]) -> set[str]:
    """The contigs that it declares. Refuses a file that is no VCF, or gives one another length than the reference."""
    lengths = {contig.name: contig.length for contig in contigs}
    declared = set()
    room = most_header_bytes(len(contigs))
    with _opened(path) as raw, xopen(raw, "rb", threads=0) as file:
        while (line := file.readline(LONGEST_LINE + 1).removeprefix(codecs.BOM_UTF8)).startswith(b"##"):
            check_line(path, len(line))
            if (room := room - len(line)) < 0:
                raise header_too_large(path, len(contigs))
            if line.startswith(b"##contig="):
                fields = dict(_CONTIG_FIELD.findall(line.decode(errors="replace")))
                name, length = fields.get("ID", ""), fields.get("length", "")
                declared.add(name)
                if name in lengths and length.isdecimal() and int(length) != lengths[name]:
                    raise InputError(
                        f"{path} gives {name} {length} bases, but the reference gives it {lengths[name]}. "
                        "Use known sites made for this assembly."
                    )
    if line.startswith(b"BCF"):
        raise InputError(f"{path} is BCF. Convert it to VCF with `bcftools view -Oz`.")
    if not line.startswith(b"#CHROM"):
        raise InputError(
            f"{path} does not start with a VCF header that ends in #CHROM. Give known sites as VCF."
        )
    return declared


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with explaining_read_errors(path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(
                f"{path} is not a regular file. Save the known sites as one, for all ranks to read."
            )
        with traffic.reader(path, traffic.INPUT_READ) as file:
            yield file


class RowReader:
    def __init__(self, contigs: Sequence[Contig]) -> None:
        self._contigs = contigs
        self._numbers = {contig.name: number for number, contig in enumerate(contigs)}
        self._lengths = np.array([contig.length for contig in contigs], np.int64)

    def read(self, path: Path, batches: Iterable[bytes]) -> tuple[Rows, dict[str, int]]:
        """The rows on the reference's contigs, and how many lie on each other contig."""
        skipped: Counter[str] = Counter()
        parts = [self._parse(path, text.removeprefix(codecs.BOM_UTF8), skipped) for text in batches]
        columns = zip(*parts or [self._parse(path, b"", skipped)], strict=True)
        return Rows(*map(np.concatenate, columns)), dict(skipped)

    def _number_of(self, name: str, path: Path) -> int:
        """Of the reference's contig that the file calls so, or -1."""
        if name not in self._numbers:
            if other_spelling(name, self._contigs):
                raise unknown_contig(name, str(path), self._contigs)
            own = contig_of_accession(name, path, self._contigs)
            self._numbers[name] = self._numbers[own] if own else -1
        return self._numbers[name]

    def _parse(self, path: Path, text: bytes, skipped: Counter[str]) -> Rows:
        try:
            raw_names, places, starts, ends, indel_rows, indel_alleles = _known_sites.parse(text)
        except _known_sites.Malformed as error:
            offset, cause = error.args
            row = text[offset : offset + 60].partition(b"\n")[0].decode(errors="replace")
            raise InputError(f"{path}: the row that starts {row!r} {cause}. Correct or remove it.") from None
        names = [name.decode(errors="replace") for name in raw_names]
        found = [self._number_of(name, path) for name in names]
        counts = zip(names, np.bincount(places).tolist(), found, strict=True)
        skipped.update({name: count for name, count, number in counts if number < 0})
        numbers = np.array(found, np.int64)[places]
        lengths = self._lengths[numbers]
        for beyond in np.flatnonzero((numbers >= 0) & (starts > lengths))[:1]:
            raise InputError(
                f"{path} has a site at position {starts[beyond] + 1} of {names[places[beyond]]}, which has only "
                f"{lengths[beyond]} bases in the reference. Use known sites made for this assembly."
            )
        may_be_indel = np.zeros(len(starts), np.bool_)
        # VCF puts telomeres just outside the contig.
        may_be_indel[indel_rows] = starts[indel_rows] >= 0
        starts, ends = np.maximum(starts, 0), np.minimum(ends, lengths)
        kept = (numbers >= 0) & (starts < ends)
        origins = numbers * CONTIG_STRIDE
        alleles = np.fromiter(indel_alleles, object)[(may_be_indel & kept)[indel_rows]]
        return Rows((origins + starts)[kept], (origins + ends)[kept], may_be_indel[kept], alleles)

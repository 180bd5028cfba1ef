"""Opening gVCF files, and lists of them."""

import codecs
import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from mpiseq.errors import InputError, UsageError
from mpiseq.formats import bgzf
from mpiseq.formats.contigs import Contig, check_same_contig, unknown_contig
from mpiseq.formats.text import decompressed, folder_of, read_lines
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, Url, parse_location

_START = b"##fileformat=VCF"
_GVCF_NAME = re.compile(r".*\.g?[vb]cf(\.[a-z0-9]{2,4})?", re.IGNORECASE | re.DOTALL)
_CONTIG_FIELD = re.compile(r'[<,] *(ID|length|md5)="?([^,>"]*)')
_BATCH_BYTES = 1 << 20
_LONGEST_LINE = 8 << 20
_LARGEST_HEADER = 256 << 20


class Header(NamedTuple):
    sample: str
    contig_lines: tuple[bytes, ...]
    line_count: int


class Gvcf(NamedTuple):
    location: Location
    sample: str
    size: int
    version: str | None


@contextlib.contextmanager
def reading(location: Location) -> Iterator[tuple[Header, Iterator[bytes]]]:
    """The header, and the other lines in batches."""

    def batches() -> Iterator[bytes]:
        while text := file.read(_BATCH_BYTES):
            rest = file.readline(_LONGEST_LINE)
            if len(rest) == _LONGEST_LINE:
                raise InputError(f"{location} has a line of over {_LONGEST_LINE >> 20} MiB. Is it a gVCF?")
            yield text + rest

    with decompressed(location) as file:
        yield _read_header(location, file), batches()


def _read_header(location: Location, file: IO[bytes]) -> Header:
    first = file.readline(_LONGEST_LINE).removeprefix(codecs.BOM_UTF8)
    if first.startswith(b"BCF"):
        raise InputError(f"{location} is BCF. Convert it with `bcftools view -Oz`.")
    if not first.startswith(_START):
        fault = f"does not start with {_START.decode()}" if first else "is empty"
        raise InputError(f"{location} {fault}. Give a gVCF, in ASCII or UTF-8.")
    contig_lines, size, count = [], 0, 2
    while (line := file.readline(_LONGEST_LINE)).startswith(b"##") or line.isspace():
        size, count = size + len(line), count + 1
        if size > _LARGEST_HEADER:
            raise InputError(f"{location} has a header of over {_LARGEST_HEADER >> 20} MiB. Is it a gVCF?")
        if line.startswith(b"##contig="):
            contig_lines.append(line)
    if not line.startswith(b"#CHROM\t") or not line.endswith(b"\n"):
        raise InputError(f"{location} is cut short in its header, or has no #CHROM line with tabs.")
    samples = line.rstrip().split(b"\t")[9:]
    if len(samples) != 1:
        raise InputError(f"{location} has {len(samples):,} samples. Give a gVCF for each sample.")
    try:
        return Header(samples[0].decode(), tuple(contig_lines), count)
    except UnicodeDecodeError:
        raise InputError(f"the sample's name in {location} is not UTF-8. Use `bcftools reheader`.") from None


def inspect(locations: Sequence[Location], contigs: Sequence[Contig]) -> list[Gvcf]:
    """Refuses what the two ends of the files show to be wrong."""
    known = {contig.name: contig for contig in contigs}
    found: dict[str, Gvcf] = {}

    @lru_cache(8)  # Most files declare the same thousands of contigs.
    def check_contigs(lines: tuple[bytes, ...]) -> None:
        declared = [dict(_CONTIG_FIELD.findall(line.decode(errors="replace"))) for line in lines]
        shared = [fields for fields in declared if fields.get("ID") in known]
        if declared and not shared:
            raise unknown_contig(declared[0].get("ID", ""), str(location), contigs)
        for fields in shared:
            own, length = known[fields["ID"]], fields.get("length", "")
            stated = Contig(
                own.name, int(length) if length.isdecimal() else own.length, fields.get("md5", "").lower()
            )
            check_same_contig(stated, own, str(location))

    for location in locations:
        status, ends = remote.stat(location), len(bgzf.EOF)
        first = remote.read_range(location, status, 0, ends)
        if bgzf.is_cut(first, remote.read_range(location, status, max(0, status.size - ends), status.size)):
            raise InputError(
                f"{location} is cut short: bgzip's end-of-file block is missing. Copy or make it again."
            )
        with reading(location) as (header, _):
            check_contigs(header.contig_lines)
        if other := found.get(header.sample):
            if other.location == location:
                raise InputError(f"{location}, of the sample {header.sample}, is given twice. Give it once.")
            raise InputError(
                f"the sample {header.sample} is in both {other.location} and {location}. Leave one out, or rename "
                "it with `bcftools reheader`."
            )
        found[header.sample] = Gvcf(location, header.sample, status.size, status.version)
    return list(found.values())


def expand_lists(given: Sequence[Location]) -> list[Location]:
    """A local file that is neither named nor starts like a VCF lists others, one on each line."""
    found: list[Location] = []
    for location in given:
        found += _listed_in(location) if isinstance(location, Path) and _is_list(location) else [location]
    for path in (location for location in found if isinstance(location, Path) and location.exists()):
        if path.is_relative_to("/proc") or not path.is_file():
            raise UsageError(f"{path} is a folder or a pipe. Name each gVCF's file, or list them in a file.")
    return [location if isinstance(location, Url) else location.absolute() for location in found]


def _is_list(path: Path) -> bool:
    if _GVCF_NAME.fullmatch(path.name) or not path.is_file():
        return False
    with decompressed(path) as file:
        return not file.read(len(_START)).startswith(_START)


def _listed_in(path: Path) -> list[Location]:
    """As in a sample sheet, a relative path starts at the list's own folder."""
    folder, found = folder_of(path), []
    for number, line in enumerate(read_lines(path), 1):
        if (entry := line.strip().removeprefix('"').removesuffix('"')) and not entry.startswith("#"):
            try:
                location = parse_location(entry)
                found.append(location if isinstance(location, Url) else folder / location)
                remote.stat(found[-1])
            except (InputError, UsageError) as error:
                raise InputError(
                    f"{path}, line {number}: {str(error).rstrip('.')}. A list has one gVCF on each line, and "
                    "relative paths start at its own folder."
                ) from None
    if not found:
        raise InputError(f"{path} is neither a gVCF nor a list of some.")
    return found

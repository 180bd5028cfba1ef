"""Several BAM or CRAM files as input. Those of one sample are read as if they were one file."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.formats.contigs import Contig
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.tools.ingesting.alignments import AlignedInput, inspect_alignments


def inspect_by_sample(
    paths: Sequence[Path], contigs: Sequence[Contig] | None, sample: str | None
) -> dict[str, list[AlignedInput]]:
    samples: dict[str, list[AlignedInput]] = {}
    inspected = [inspect_alignments(path, contigs, sample) for path in paths]
    refuse_copies(inspected)
    for file in inspected:
        files = samples.setdefault(file.sample, [])
        if files and not (file.is_named and files[0].is_named):
            raise InputError(
                f"{files[0].path} and {file.path} would both be the sample {file.sample}, but no SM tag says that "
                "they are one. Join them with --sample, or rename one."
            )
        files.append(file)
    return samples


def refuse_copies(files: Sequence[AlignedInput]) -> None:
    seen: dict[tuple[int, str], AlignedInput] = {}
    for file in files:
        if (first := seen.setdefault((file.size, file.settings["ends"]), file)) is not file:
            raise InputError(f"{file.path} is {first.path} again, or a copy of it. Give each file once.")


def merged_sample(files: Sequence[AlignedInput]) -> Sample:
    """Files may share a read group, as those of single chromosomes do."""
    groups: dict[str, tuple[ReadGroup, Path]] = {}
    for file in files:
        for group in file.read_groups:
            first, path = groups.setdefault(group.id, (group, file.path))
            if dict(first.fields) != dict(group.fields):
                raise InputError(
                    f"{path} and {file.path} have different read groups with the ID {group.id!r}. "
                    "Give one another ID with `samtools addreplacerg`."
                )
    return Sample(files[0].sample, tuple(Lane(group, ()) for group, _ in groups.values()))


def merged_header_lines(files: Sequence[AlignedInput]) -> list[str]:
    """The @PG and @CO lines. A program whose ID an earlier file has used gets another."""
    lines = list(files[0].header_lines)
    for file in files[1:]:
        if not set(file.header_lines) <= set(lines):
            lines += _renamed(file.header_lines, taken=set(_program_ids(lines)))
    return lines


def _program_ids(lines: Sequence[str]) -> list[str]:
    fields = (field for line in lines if line.startswith("@PG") for field in line.split("\t"))
    return [field[3:] for field in fields if field.startswith("ID:")]


def _renamed(lines: Sequence[str], taken: set[str]) -> Iterator[str]:
    own = _program_ids(lines)
    changes: dict[str, str] = {}
    for name in filter(taken.__contains__, own):
        free = next(new for number in count(2) if (new := f"{name}-{number}") not in {*taken, *own})
        changes |= {f"{tag}:{name}": f"{tag}:{free}" for tag in ("ID", "PP")}
    for line in lines:
        is_program = line.startswith("@PG")
        yield "\t".join(changes.get(field, field) for field in line.split("\t")) if is_program else line

"""The options that name a job's reads, and the samples that they come to."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from mpiseq.errors import UsageError
from mpiseq.formats.fastq.split import Split
from mpiseq.formats.sheet.sample_sheet import read_sample_sheet
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.options import Chosen, Heading, OneOf, Options, option, values
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, Url
from mpiseq.tools.aligners import AlignOptions

_FASTQ_NAME = re.compile(r"(.+?)(?:[._]R?1(?:_001)?)?\.f(?:ast)?q(?:\.\w+)?", re.IGNORECASE)
_KINDS, _MATES = OneOf(required=True), OneOf()


@dataclass(frozen=True)
class ReadOptions(Options):
    heading, section = Heading("reads", "FASTQ: plain, gzip, bzip2, xz or zstd; files, pipes or URLs."), None
    r1: Location | None = option(
        "-1", dest="r1", type=values.input_path, one_of=_KINDS, help="first mates, or single reads"
    )
    sheet: Location | None = option(
        "--samples SHEET",
        type=values.location,
        one_of=_KINDS,
        help="a sample sheet, with a row for each lane",
    )
    chunks: Location | None = option(
        "--chunks DIR", type=values.location, one_of=_KINDS, help="what `mpiseq split` wrote, or is writing"
    )
    bam: Path | None = option(
        "--bam ALIGNED",
        input_file=True,
        one_of=_KINDS,
        help="BAM or CRAM in any order, which is not aligned again",
    )
    r2: Location | None = option("-2", dest="r2", type=values.input_path, one_of=_MATES, help="second mates")
    interleaved: bool = option(
        "--interleaved", default=False, one_of=_MATES, help="R1 holds both mates, alternating"
    )
    sample: str | None = option("--sample NAME", help="names the outputs (default: from R1's name)")
    read_group: str | None = option("--read-group LINE", help=r"for -1, such as '@RG\tID:lane1\tLB:lib1'")

    def check(self, chosen: Chosen) -> None:
        if self.r1:
            self._single_sample(self.r1)
            return
        offset = chosen[AlignOptions].quality_offset
        only_for_r1 = {
            "-2": self.r2,
            "--interleaved": self.interleaved,
            "--read-group": self.read_group,
            "--sample": self.sheet and self.sample,
            f"--phred{offset}": self.chunks and offset,
        }
        for flag in filter(only_for_r1.get, only_for_r1):
            raise UsageError(
                f"{flag} does not go with --{'samples' if self.sheet else 'bam' if self.bam else 'chunks'}."
            )

    def fastq_samples(self, scratch: Path) -> list[Sample]:
        """A sheet may hold signed URLs, so its copy goes to a private folder."""
        if sheet := self.sheet:
            return read_sample_sheet(remote.fetch(sheet, scratch), sheet if isinstance(sheet, Url) else None)
        assert self.r1
        return [self._single_sample(self.r1)]

    def _single_sample(self, r1: Location) -> Sample:
        name = self.sample
        if name is None and not re.search(r"(^|\s|\\t)SM:", self.read_group or ""):
            found = _FASTQ_NAME.fullmatch(r1.name)
            name = found[1] if found else "sample"
        group = (
            ReadGroup.parse(self.read_group, name) if self.read_group else ReadGroup.for_sample(name or "")
        )
        return Sample(group.sample, (Lane(group, (r1, self.r2) if self.r2 else (r1,), self.interleaved),))


def split_samples(split: Split, chosen: Chosen) -> list[Sample]:
    """Those of the split and in its order, though perhaps under another name."""
    samples, chunk_bases = split.manifest.samples(split.folder), split.manifest.chunk_bases
    if chosen[AlignOptions].chunk_bases not in (None, chunk_bases):
        raise UsageError(
            f"{split} was split with --chunk-bases {chunk_bases}. Drop the option, or split again."
        )
    if (name := chosen[ReadOptions].sample) is None:
        return samples
    if len(samples) > 1:
        raise UsageError(f"--sample can rename only one sample, and {split} holds {len(samples)}.")
    return [_renamed(samples[0], name)]


def _renamed(sample: Sample, name: str) -> Sample:
    def renamed(group: ReadGroup) -> ReadGroup:
        if group == ReadGroup.for_sample(sample.name):
            return ReadGroup.for_sample(name)
        return ReadGroup.of(**{**dict(group.fields), "SM": name})

    lanes = tuple(replace(lane, read_group=renamed(lane.read_group)) for lane in sample.lanes)
    return replace(sample, name=name, lanes=lanes)

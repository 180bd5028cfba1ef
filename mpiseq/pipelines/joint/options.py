"""The options of a cohort."""

from dataclasses import dataclass
from pathlib import Path

from mpiseq.errors import UsageError
from mpiseq.options import Chosen, Heading, Options, option, values
from mpiseq.storage.urls import Location

_COHORT = Heading("cohort")


@dataclass(frozen=True)
class GvcfOptions(Options):
    gvcfs: tuple[Location, ...] = option(
        "gvcfs GVCF",
        type=values.small_input,
        nargs="+",
        help="a sample's gVCF, or a file that lists one on each line",
    )


@dataclass(frozen=True)
class JointOptions(Options):
    heading, section = _COHORT, "cohort"
    joint: bool = option(
        "--joint",
        default=False,
        help="genotype the samples together, into cohort.vcf.gz; implies --gvcf, and by default --caller haplotype",
    )

    def check(self, chosen: Chosen) -> None:
        if chosen[CohortOptions].ped and not self.joint:
            raise UsageError("--ped needs --joint.")


@dataclass(frozen=True)
class CohortOptions(Options):
    """The stages compare what these come to."""

    heading, section = _COHORT, "cohort"
    ped: Path | None = option(
        "--ped FILE", input_file=True, help="a pedigree: adds Mendelian errors and a de novo score"
    )
    region_size: int | None = option(
        "--region-size BP", type=values.bases, help="at most (default: by the gVCFs' number and size)"
    )

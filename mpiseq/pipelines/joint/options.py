"""The options of a cohort."""

from dataclasses import dataclass

from mpiseq.options import Heading, Options, option, values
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


@dataclass(frozen=True)
class CohortOptions(Options):
    """The stages compare what these come to."""

    heading, section = _COHORT, "cohort"
    region_size: int | None = option(
        "--region-size BP", type=values.bases, help="at most (default: by the gVCFs' number and size)"
    )

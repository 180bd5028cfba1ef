"""Shares out --caller-args between mpileup and call."""

import getopt
from collections.abc import Sequence
from typing import NamedTuple

from mpiseq.errors import UsageError

# In getopt's notation. Left out are the options about files, regions, samples, ploidy and depth, and those
# that need the reads' tags or the reads that mpiseq has already dropped.
_MPILEUP = (
    "ABC:DEq:Q:xa:X:e:F:h:Im:",
    "count-orphans no-BAQ adjust-MQ= full-BAQ redo-BAQ min-MQ= min-BQ= max-BQ= delta-BQ= ignore-overlaps "
    "annotate= config= ext-prob= gap-frac= tandem-qual= skip-indels min-ireads= open-prob= ambig-reads= "
    "indel-bias= del-bias= score-vs-ref= indel-size= seqq-offset= no-indels-cns poly-mqual",
)
_CALL = ("Aa:P:V:", "keep-alts annotate= prior= skip-variants=")
_ANNOTATE = {"-a", "--annotate"}


class Arguments(NamedTuple):
    mpileup: list[str]
    call: list[str]
    count_orphans: bool
    only_annotate: bool
    """They leave the model as the search for candidates assumes it."""


def split_arguments(words: Sequence[str]) -> Arguments:
    """The words are mpileup's, up to the word `call`."""
    cut = words.index("call") if "call" in words else len(words)
    mpileup, call = _parse("mpileup", words[:cut], *_MPILEUP), _parse("call", words[cut + 1 :], *_CALL)
    if any(name in _ANNOTATE and "NM" in value.upper() for name, value in mpileup):
        raise UsageError("--caller-args cannot ask for NM or NMBZ: bcftools is given the reads without tags")
    return Arguments(
        list(words[:cut]),
        list(words[cut + 1 :]),
        any(name in ("-A", "--count-orphans") for name, _ in mpileup),
        all(name in _ANNOTATE for name, _ in mpileup + call),
    )


def _parse(tool: str, words: Sequence[str], short: str, long: str) -> list[tuple[str, str]]:
    try:
        options, rest = getopt.getopt(list(words), short, long.split())
        if rest:
            raise getopt.GetoptError(f"{rest[0]!r} is not an option")
    except getopt.GetoptError as error:
        allowed = ", ".join(f"--{name.rstrip('=')}" for name in long.split())
        raise UsageError(
            f"--caller-args for bcftools {tool}: {error}. Give mpileup's options, then the word `call` and "
            f"call's. mpiseq sets the files, regions, ploidy and depth itself, and passes {tool} only {allowed}"
        ) from error
    return options

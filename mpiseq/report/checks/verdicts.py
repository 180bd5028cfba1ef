"""What a check says, and what is known of a sample before any read is looked at."""

from collections.abc import Iterable, Mapping
from typing import Any, Final, Literal, NamedTuple, TypeVar, get_args

from mpiseq.formats.sheet.samples import Sample

Verdict = Literal["pass", "unknown", "warn", "fail"]
VERDICTS: Final[tuple[Verdict, ...]] = get_args(Verdict)
"""From best to worst."""
FLAGS: Final = ("warn", "fail")

T = TypeVar("T")
Summary = Mapping[str, Any]
Check = dict[str, Any]


def check(value: object, verdict: Verdict, advice: str, **details: Any) -> Check:
    return {"value": value, "verdict": verdict, "advice": advice, **details}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=VERDICTS.index, default="unknown")


def overall(checks: Mapping[str, Check]) -> Verdict:
    """A check that could not be made does not count against a sample."""
    verdicts = (one["verdict"] for one in checks.values())
    return worst(verdict for verdict in verdicts if verdict != "unknown")


def flags(checks: Mapping[str, Check]) -> dict[str, Check]:
    """The worst first."""
    raised = {name: one for name, one in checks.items() if one["verdict"] in FLAGS}
    return dict(sorted(raised.items(), key=lambda item: item[1]["verdict"] != "fail"))


class Declared(NamedTuple):
    """What the sheet says of a sample."""

    patient: str | None = None
    sex: str | None = None
    is_tumour: bool = False
    is_control: bool = False

    def found_in(self, entries: Mapping[str, T], name: str) -> T | None:
        """A pedigree may name the sample, or else its patient."""
        return entries.get(name) or entries.get(self.patient or "")

    @classmethod
    def of(cls, sample: Sample) -> "Declared":
        return cls(sample.patient, sample.sex, sample.is_tumour, sample.is_control)

"""The check of a sample's lanes. Each is held against the others too, since libraries and instruments differ widely."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from mpiseq.report.checks.limits import CheckOptions
from mpiseq.report.checks.verdicts import FLAGS, Check, Summary, Verdict, check, worst
from mpiseq.system.checks import counted, listed

FEWEST_READS: Final = 100
"""For a share of them to be judged."""

_FOREIGN_LOD, _SAME_LOD = 3, -2


class _Finding(NamedTuple):
    lane: str
    verdict: Verdict
    what: str


def lanes_check(summary: Summary, limits: CheckOptions) -> Check:
    """The value is the number of lanes at fault."""
    # The header of a BAM file may have read groups that its reads do not.
    lanes = {
        n: lane
        for n, lane in summary["lanes"].items()
        if lane["reads"] or n in summary.get("empty_lanes", ())
    }
    same = (
        _same_person({name: summary.get("lane_lods", {}).get(name, 0) for name in lanes})
        if len(lanes) > 1
        else {}
    )
    findings = [*_of_identity(same), *_of_yield(lanes), *_of_quality(lanes, limits)]
    verdicts: dict[str, Verdict] = dict.fromkeys(lanes, "pass")
    for one in findings:
        verdicts[one.lane] = worst([verdicts[one.lane], one.verdict])
    by_lane = {name: {"verdict": verdicts[name], "same_person": same.get(name)} for name in lanes}
    faults = sorted((one for one in findings if one.verdict in FLAGS), key=lambda one: one.verdict != "fail")
    shown = faults or [one for one in findings if one.verdict == "unknown"]
    said = "L" + listed([f"lane {one.lane} {one.what}" for one in shown], 3)[1:]
    if faults:
        said += "; leave out what is wrong and add --update" if len(lanes) > 1 else "; sequence it again"
    elif not shown:
        said = {0: "No read is of a known lane", 1: "Its lane is sound"}.get(
            len(lanes), f"All {len(lanes):,} lanes are sound, and of one person"
        )
    return check(len({one.lane for one in faults}), worst(verdicts.values()), f"{said}.", lanes=by_lane)


def _same_person(lods: Mapping[str, float]) -> dict[str, bool | None]:
    """A foreign lane makes the others look foreign too, unless they far outweigh it."""
    share = 0.1 if statistics.median(lods.values()) <= _SAME_LOD else 0.6
    least = max(_FOREIGN_LOD, share * max(lods.values()))
    return {name: False if lod >= least else True if lod <= _SAME_LOD else None for name, lod in lods.items()}


def _of_identity(same: Mapping[str, bool | None]) -> Iterator[_Finding]:
    for name, is_same in same.items():
        if is_same is None:
            yield _Finding(name, "unknown", "has too few SNPs to show whose it is")
        elif not is_same:
            yield _Finding(name, "fail", "is from another person than the others")


def _of_yield(lanes: Mapping[str, Summary]) -> Iterator[_Finding]:
    usual = statistics.median(
        [lane["bases"] for lane in lanes.values() if lane["reads"] >= FEWEST_READS] or [0]
    )
    for name, lane in lanes.items():
        if (is_small := lane["bases"] < usual / 20) or lane["reads"] < FEWEST_READS:
            yield _Finding(
                name, "warn" if is_small else "unknown", f"has only {counted(lane['reads'], 'read')}"
            )


def _of_quality(lanes: Mapping[str, Summary], limits: CheckOptions) -> Iterator[_Finding]:
    filled = {name: lane for name, lane in lanes.items() if lane["reads"] >= FEWEST_READS}
    aligned = {name: lane for name, lane in filled.items() if lane["mapped"] * lane["reads"] >= FEWEST_READS}

    def known(figure: str, among: Mapping[str, Summary]) -> dict[str, float]:
        return {name: lane[figure] for name, lane in among.items() if lane[figure] is not None}

    errors, q30s = known("error_rate", aligned), known("q30", filled)
    mapped, duplicates = known("mapped", filled), known("duplicates", aligned)
    for name, rate in errors.items():
        verdict = limits.errors.above(rate)
        is_odd = rate > 2 * min(errors.values()) + 0.005
        yield _Finding(name, worst([verdict, "warn" if is_odd else "pass"]), f"has {rate:.1%} errors")
    for name, share in q30s.items():
        verdict = limits.q30.below(share)
        is_odd = share < 0.6 * statistics.median_high(q30s.values())
        yield _Finding(
            name, worst([verdict, "warn" if is_odd else "pass"]), f"has {share:.0%} of its bases at Q30"
        )
    for name, share in duplicates.items():
        if share > statistics.median_low(duplicates.values()) + 0.2:
            yield _Finding(name, "warn", f"has {share:.0%} duplicates")
    for name, share in mapped.items():
        if share < max(mapped.values()) - 0.05:
            yield _Finding(name, limits.mapping.below(share), f"maps only {share:.0%} of its reads")
        if name not in errors:
            yield _Finding(name, "unknown", "has no NM tags or too few mapped reads to count its errors")

"""The checks that need only a sample's own figures."""

import statistics
from collections.abc import Iterator, Mapping

from mpiseq.report import units
from mpiseq.report.checks.limits import CheckOptions, Limits
from mpiseq.report.checks.verdicts import Check, Declared, Summary, Verdict, check, worst
from mpiseq.system.checks import counted, listed
from mpiseq.tools.qc.sex import signs_of_sex

_FEWEST_READS = 100
_STRAY_READS = 50
"""A negative control may always have so many."""
_FOREIGN_LOD, _SAME_LOD = 3, -2
NOT_MEASURED = check(None, "unknown", "An earlier release made this sample; --restart would measure it.")


def checks_of(summary: Summary, declared: Declared, limits: CheckOptions) -> dict[str, Check]:
    """Those that apply to the way that the sample was made."""
    checks = {"mapping": _mapping(summary["counts"], limits.mapping)}
    if duplicates := summary.get("duplicates"):
        checks["duplicates"] = _duplicates(duplicates["fraction"], summary["counts"], limits.duplicates)
    is_counted = "lanes" in summary
    checks["adapters"] = _adapters(summary, limits.adapters) if is_counted else NOT_MEASURED
    checks["lanes"] = _lanes(summary, limits) if is_counted else NOT_MEASURED
    if "depth" in summary:
        checks["coverage"] = _coverage(summary["depth"], limits)
        checks["contamination"] = _contamination(summary["contamination"], declared, limits.contamination)
        checks["sex"] = _sex(summary["sex_chromosomes"], declared.sex)
    elif "coverage" in summary:
        checks |= dict.fromkeys(("coverage", "contamination", "sex"), NOT_MEASURED)
    if learnt := summary.get("recalibration"):
        checks["recalibration"] = _recalibration(learnt["bases_per_lane"], limits.recalibration)
    return checks


def control_check(mapped: int, of_samples: list[int], limits: Limits) -> Check:
    typical = statistics.median(of_samples or [0])
    verdict = limits.above(mapped / max(typical, 1)) if mapped > _STRAY_READS else "pass"
    found = (
        f"{units.count(mapped)} reads map"
        + f", beside {units.count(typical)} in the median sample" * bool(typical)
    )
    remedy = "; look for carry-over or a swap before you report any sample of this batch"
    return check(mapped, verdict, f"{found}{remedy * (verdict != 'pass')}.")


def _judged(value: float, verdict: Verdict, found: str, remedy: str) -> Check:
    return check(value, verdict, f"{found}." if verdict == "pass" else f"{found}; {remedy}.")


def _too_few_reads(value: float | None) -> Check:
    return check(value, "unknown", "There are too few reads to tell.")


def _mapping(counts: Mapping[str, int], limits: Limits) -> Check:
    share = counts["mapped"] / max(1, counts["reads"])
    remedy = "check that the reference is of this species, and BLAST some unmapped reads"
    return _judged(share, limits.below(share), f"{share:.1%} of the reads map", remedy)


def _duplicates(share: float, counts: Mapping[str, int], limits: Limits) -> Check:
    if counts["mapped"] < _FEWEST_READS:
        return _too_few_reads(share)
    remedy = "make a new library from more DNA, or give --no-markdup if these are amplicons"
    return _judged(share, limits.above(share), f"{share:.1%} of the mapped reads are duplicates", remedy)


def _adapters(summary: Summary, limits: Limits) -> Check:
    share = summary["adapters"]
    if share is None or summary["counts"]["reads"] < _FEWEST_READS:
        return _too_few_reads(share)
    remedy = "trim them, and select longer fragments next time"
    return _judged(share, limits.above(share), f"{share:.1%} of the reads run into adapter", remedy)


def _coverage(depth: Summary, limits: CheckOptions) -> Check:
    mean, targets = depth["mean"], depth.get("targets")
    verdict, found = limits.coverage.below(mean), f"The mean depth is {mean:,.3g}x"
    if targets:
        found = f"The mean depth on the targets is {mean:,.1f}x"
        if verdict == "pass" and targets["dropped"]:
            names = list(dict.fromkeys(row["name"] or row["place"] for row in targets["worst"]))
            dropped = f"{found}, but {targets['dropped']:,} of {targets['count']:,} are dropped ({listed(names, 3)})"
            verdict = limits.dropped.above(targets["dropped"] / targets["count"])
            return _judged(mean, verdict, dropped, "report no negative result for those")
    elif verdict != "pass" and depth["where_read"] > 2 * mean and depth["at_least"]["1"] < 0.5:
        if limits.coverage.below(depth["where_read"]) == "pass":
            reach = f"{depth['at_least']['1']:.1%} of the reference, at {depth['where_read']:,.0f}x"
            return check(
                mean, "unknown", f"The reads cover only {reach}; give --targets to have them judged there."
            )
        if limits.coverage.below(depth["where_read"]) == "warn":
            verdict = "warn"
    return _judged(mean, verdict, found, "sequence more of it, or expect missed variants")


def _contamination(found: Summary | None, declared: Declared, limits: Limits) -> Check:
    if found is None:
        return check(None, "unknown", "There are too few SNPs to tell, or the ploidy is above 2.")
    share, low, high = found["fraction"], found["low"], found["high"]
    verdict = limits.above(share)
    if verdict == "fail" and low and (low <= limits.warn or declared.is_tumour):
        verdict = "warn"
    elif low <= limits.warn / 2 and (verdict != "pass" or high > (limits.fail or limits.warn)):
        verdict = "unknown"
    remedy = {
        "pass": "",
        "unknown": "; that is too vague to judge, and more reads or --allele-frequencies would sharpen it",
        "warn": "; doubt its heterozygous calls at low fractions",
        "fail": "; do not use its calls, and make a new library",
    }[verdict]
    if declared.is_tumour and verdict == "warn":
        remedy = "; in a tumour, lost alleles look the same, so compare it with its normal"
    said = f"About {share:.1%} of the reads ({low:.1%} to {high:.1%}) are from somebody else{remedy}."
    return check(share, verdict, said, low=low, high=high)


def _sex(found: Summary, declared: str | None) -> Check:
    signs = list(signs_of_sex(found))
    if not signs:
        return check(None, "unknown", "There are too few reads on X and Y to tell.")
    sexes, why = {sex for sex, _ in signs}, ", ".join(sign for _, sign in signs)
    if len(sexes) > 1:
        remedy = "look for a mixture of two people, or an unusual karyotype"
        return check("mixed", "warn", f"The signs of its sex disagree ({why}); {remedy}.")
    (sex,) = sexes
    if declared is None:
        return check(sex, "unknown", f"It is {sex} ({why}), and no sex was given to compare that with.")
    if declared == sex:
        return check(sex, "pass", f"It is {sex}, as given ({why}).")
    remedy = "look for a swap, or correct the sex and add --update"
    return check(
        sex, "fail" if len(signs) > 1 else "warn", f"It is {sex} ({why}), but given as {declared}; {remedy}."
    )


def _faults_of_lanes(
    lanes: Mapping[str, Summary], limits: CheckOptions
) -> Iterator[tuple[str, Verdict, str]]:
    """A lane is held against the sample's others too, since libraries and instruments differ widely."""
    filled = {name: lane for name, lane in lanes.items() if lane["reads"] >= _FEWEST_READS}

    def values(figure: str) -> list[float]:
        return [lane[figure] for lane in filled.values() if lane[figure] is not None] or [0]

    for name, lane in lanes.items():
        if lane["bases"] < statistics.median(values("bases")) / 20:
            yield name, "warn", f"has only {counted(lane['reads'], 'read')}"
    for name, lane in filled.items():
        errors, q30, mapped, duplicates = (lane[key] for key in ("error_rate", "q30", "mapped", "duplicates"))
        if mapped * lane["reads"] >= _FEWEST_READS:
            is_odd = errors > 2 * min(values("error_rate")) + 0.005
            yield (
                name,
                worst([limits.errors.above(errors), "warn" if is_odd else "pass"]),
                f"has {errors:.1%} errors",
            )
            if duplicates > statistics.median_low(values("duplicates")) + 0.2:
                yield name, "warn", f"has {duplicates:.0%} duplicates"
        is_odd = q30 < 0.6 * statistics.median_high(values("q30"))
        yield (
            name,
            worst([limits.q30.below(q30), "warn" if is_odd else "pass"]),
            f"has {q30:.0%} of its bases at Q30",
        )
        if mapped < max(values("mapped")) - 0.05:
            yield name, limits.mapping.below(mapped), f"maps only {mapped:.0%} of its reads"


def _foreign_lanes(lods: Mapping[str, float]) -> list[str]:
    """A foreign lane makes the others look a little foreign too."""
    return [name for name, lod in lods.items() if lod >= max(_FOREIGN_LOD, 0.6 * max(lods.values()))]


def _lanes(summary: Summary, limits: CheckOptions) -> Check:
    """The value is the number of lanes at fault."""
    lanes, lods = summary["lanes"], summary.get("lane_lods", {})
    faults = [fault for fault in _faults_of_lanes(lanes, limits) if fault[1] != "pass"]
    foreign = _foreign_lanes(lods)
    faults += [(name, "fail", "is from another person than the others") for name in foreign]
    by_lane = {
        name: {
            "verdict": worst(["pass", *(verdict for lane, verdict, _ in faults if lane == name)]),
            "same_person": False if name in foreign else (lods.get(name, 0) <= _SAME_LOD) or None,
        }
        for name in lanes
    }
    if faults:
        faults.sort(key=lambda fault: fault[1] != "fail")
        found = listed([f"lane {name} {what}" for name, _, what in faults], 3)
        count = len({name for name, _, _ in faults})
        remedy = "leave out what is wrong and add --update" if len(lanes) > 1 else "sequence it again"
        return check(count, faults[0][1], f"L{found[1:]}; {remedy}.", lanes=by_lane)
    if summary["counts"]["mapped"] < _FEWEST_READS:
        return _too_few_reads(0) | {"lanes": by_lane}
    if len(lanes) > 1 and not all(lane["same_person"] for lane in by_lane.values()):
        said = "No lane is faulty, but too few SNPs show whether all are of one person."
        return check(0, "unknown", said, lanes=by_lane)
    said = (
        f"All {len(lanes):,} lanes are sound, and of one person." if len(lanes) > 1 else "Its lane is sound."
    )
    return check(0, "pass", said, lanes=by_lane)


def _recalibration(bases: int, limits: Limits) -> Check:
    found = f"Qualities were learnt from {units.count(bases)} bases a lane"
    remedy = "that is too few and loses true variants, so leave out --known-sites and add --update"
    return _judged(bases, limits.below(bases), found, remedy)

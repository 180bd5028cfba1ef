"""The costs that the model scales up, taken from a run.json."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import dropwhile
from pathlib import Path
from typing import Any

from mpiseq.errors import InputError
from mpiseq.planning.costs import DEFAULTS, VERSION, Calling, Costs, StageCost
from mpiseq.system import accounts

_NEEDED_STAGES = {"align", "sort", "call", "gather"}
# With less of the reads at a second depth, a few piles would decide what follows the reference.
_LEAST_DEEP_SHARE = 0.03
# This much counts as fixed, or a small reference's overhead would be scaled up to a genome's.
_SECONDS_TO_LOAD_ANY_INDEX = 0.5


def costs_of(run: Mapping[str, Any]) -> Costs:
    """From the content of run.json, which must cover all the work."""
    stages, samples = run["stages"], run["samples"].values()
    chunks = sum(sample.get("chunks", 0) for sample in samples)
    is_whole = stages.keys() >= _NEEDED_STAGES
    if not (is_whole and "serial_seconds" in run and stages["align"]["tasks"] == chunks):
        raise InputError("costs need the run.json of an `mpiseq run` from FASTQ that was never resumed.")

    def charged(stage: str, account: str) -> float:
        return float(sum(rank["cpu_accounts"].get(account, 0) for rank in stages[stage]["ranks"]))

    def cost(name: str) -> StageCost:
        cpu_seconds = sum(rank["cpu_seconds"] for rank in stages[name]["ranks"])
        return StageCost(
            cpu_seconds=cpu_seconds,
            per_rank_seconds=charged(name, accounts.PER_RANK),
            # Each output's index is merged by one rank, but side by side with the others.
            serial_seconds=max(
                rank["cpu_accounts"].get(accounts.SERIAL, 0) for rank in stages[name]["ranks"]
            ),
            planning_seconds=0 if name in ("sites", "align") else run["serial_seconds"][f"before {name}"],
            stored_bytes=sum(rank["stored_bytes"] for rank in stages[name]["ranks"]),
            idle_seconds=max(0, stages[name]["seconds"] * run["ranks"] * run["threads"] - cpu_seconds),
        )

    ended = max(stage["start_seconds"] + stage["seconds"] for stage in stages.values())
    # A reader keeps its own share of the chunks.
    sent_share = 1 - 1 / max(2, run["ranks"])
    sites = stages.get("sites", {})
    index_seconds = max(0, (run.get("index_load_seconds") or 0) - _SECONDS_TO_LOAD_ANY_INDEX)
    not_fixed = sites.get("seconds", 0) + index_seconds + sum(run.get("step_seconds", {}).values())
    return Costs(
        bases=sum(sample["counts"]["bases"] for sample in samples),
        chunks=chunks,
        start_seconds=max(0, stages["align"]["start_seconds"] - not_fixed) + run["seconds"] - ended,
        input_bytes=int(stages["align"]["weight"]),
        record_bytes=int(stages["sort"]["weight"]),
        output_bytes=int(run.get("output_bytes", stages["gather"]["weight"])),
        inflating_seconds=charged("align", accounts.INFLATING),
        handing_out_seconds=charged("align", accounts.CUTTING)
        + charged("align", accounts.SENDING) / sent_share,
        stages={name: cost(name) for name in dropwhile(lambda name: name != "align", stages)},
        reference_bases=run.get("reference_bases", 0),
        index_seconds=index_seconds,
        known_sites_bytes=int(sites.get("weight", 0)),
        sites=cost("sites") if sites else StageCost(),
        calling=calling_of(run),
    )


def calling_of(run: Mapping[str, Any]) -> Calling:
    if "calling" not in run:
        return Calling()
    shallow, deep = run["calling"]["shallow"], run["calling"]["deep"]
    total = {name: shallow[name] + deep[name] for name in shallow}

    def share_by_length(cost: str) -> float:
        """The two sums are two equations of cost = a * length + b * records."""
        deep_length, deep_records = (deep[n] / total[n] for n in ("reference_bases", "record_bytes"))
        if deep_records < _LEAST_DEEP_SHARE or not total[cost]:
            return 0
        share: float = (deep_records - deep[cost] / total[cost]) / (deep_records - deep_length)
        return min(1, max(0, share))

    return Calling(
        called_bases=int(total["reference_bases"]),
        time_share=share_by_length("seconds"),
        variant_bytes=int(total["variant_bytes"]),
        variant_share=share_by_length("variant_bytes"),
        is_gvcf=bool((run["options"]["caller"] or {}).get("gvcf")),
    )


def save_default_costs(caller: str, costs: Costs, path: Path = DEFAULTS) -> None:
    by_caller = json.loads(path.read_bytes())["callers"] if path.exists() else {}
    by_caller[caller] = json.loads(json.dumps(asdict(costs)), parse_float=lambda text: round(float(text), 4))
    path.write_text(json.dumps({"format_version": VERSION, "callers": by_caller}, indent=1) + "\n")

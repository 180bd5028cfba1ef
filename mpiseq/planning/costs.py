"""What one run cost, taken from its run.json, in the form that the model scales up."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

from mpiseq.errors import InputError
from mpiseq.system import accounts

VERSION = 1
DEFAULTS = Path(__file__).with_name("costs.json")
"""By caller. `python -m benchmarks.model --save` rewrites them."""

_NEEDED_STAGES = {"align", "sort", "call", "gather"}
# With less of the reads at a second depth, a few piles would decide what follows the reference.
_LEAST_DEEP_SHARE = 0.03
# This much counts as fixed, or a small reference's overhead would be scaled up to a genome's.
_SECONDS_TO_LOAD_ANY_INDEX = 0.5


@dataclass(frozen=True)
class StageCost:
    cpu_seconds: float = 0
    """Of all ranks."""
    per_rank_seconds: float = 0
    """The part of that which only one thread of each rank works on."""
    serial_seconds: float = 0
    """The part that one rank does alone."""
    planning_seconds: float = 0
    """What one rank does before the stage, while the others wait."""
    stored_bytes: int = 0
    idle_seconds: float = 0
    """What all threads together spent off their cores, as when waiting for the disk or for each other."""

    def scaled(self, factor: float) -> StageCost:
        fields = {name: value * factor for name, value in asdict(self).items()}
        return StageCost(**{**fields, "stored_bytes": round(self.stored_bytes * factor)})


@dataclass(frozen=True)
class Calling:
    """How much of the call stage follows the length that is called, rather than the reads."""

    called_bases: int = 0
    """Of the reference, once for each sample. 0 if that was not recorded."""
    time_share: float = 0
    variant_bytes: int = 0
    variant_share: float = 0
    is_gvcf: bool = False

    @classmethod
    def of_run(cls, run: Mapping[str, Any]) -> Calling:
        if "calling" not in run:
            return cls()
        shallow, deep = run["calling"]["shallow"], run["calling"]["deep"]
        total = {name: shallow[name] + deep[name] for name in shallow}

        def share_by_length(cost: str) -> float:
            """The two sums are two equations of cost = a * length + b * records."""
            deep_length, deep_records = (deep[n] / total[n] for n in ("reference_bases", "record_bytes"))
            if deep_records < _LEAST_DEEP_SHARE or not total[cost]:
                return 0
            share: float = (deep_records - deep[cost] / total[cost]) / (deep_records - deep_length)
            return min(1, max(0, share))

        return cls(
            called_bases=int(total["reference_bases"]),
            time_share=share_by_length("seconds"),
            variant_bytes=int(total["variant_bytes"]),
            variant_share=share_by_length("variant_bytes"),
            is_gvcf=bool((run["options"]["caller"] or {}).get("gvcf")),
        )


@dataclass(frozen=True)
class Costs:
    bases: int
    chunks: int
    start_seconds: float
    """Wall time until aligning began, and after the last stage, without the index and the known sites."""
    input_bytes: int
    record_bytes: int
    """Uncompressed. The FASTQ text is about as large."""
    output_bytes: int
    inflating_seconds: float
    """Of all input files."""
    handing_out_seconds: float
    """Cutting the text into chunks, and sending them all."""
    stages: Mapping[str, StageCost]
    """In order, from aligning on."""
    reference_bases: int = 0
    """0 if that was not recorded. `start_seconds` then includes loading the index."""
    index_seconds: float = 0
    """The wall time to load its index, beyond what any index takes."""
    known_sites_bytes: int = 0
    sites: StageCost = StageCost()
    calling: Calling = Calling()

    @classmethod
    def of_run(cls, run: Mapping[str, Any]) -> Costs:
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
                serial_seconds=charged(name, accounts.SERIAL),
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
        return cls(
            bases=sum(sample["counts"]["bases"] for sample in samples),
            chunks=chunks,
            start_seconds=max(0, stages["align"]["start_seconds"] - not_fixed) + run["seconds"] - ended,
            input_bytes=int(stages["align"]["weight"]),
            record_bytes=int(stages["sort"]["weight"]),
            output_bytes=int(stages["gather"]["weight"]),
            inflating_seconds=charged("align", accounts.INFLATING),
            handing_out_seconds=charged("align", accounts.CUTTING)
            + charged("align", accounts.SENDING) / sent_share,
            stages={name: cost(name) for name in dropwhile(lambda name: name != "align", stages)},
            reference_bases=run.get("reference_bases", 0),
            index_seconds=index_seconds,
            known_sites_bytes=int(sites.get("weight", 0)),
            sites=cost("sites") if sites else StageCost(),
            calling=Calling.of_run(run),
        )

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Costs:
        parts = {
            "stages": {name: StageCost(**cost) for name, cost in fields["stages"].items()},
            "sites": StageCost(**fields.get("sites", {})),
            "calling": Calling(**fields.get("calling", {})),
        }
        return cls(**{**fields, **parts})

    def with_calling_of(self, other: Costs) -> Costs:
        """These costs, had the run used the other's caller."""
        scale = self.bases / other.bases
        own = self.stages["call"]
        # The records' bytes do not depend on the caller.
        call = replace(other.stages["call"].scaled(scale), stored_bytes=own.stored_bytes)
        calling = replace(self.calling, time_share=0)
        return replace(self, stages={**self.stages, "call": call}, calling=calling)


def default_costs(caller: str | None, path: Path = DEFAULTS) -> Costs:
    """A caller that was not measured counts as bcftools. The other stages are those of the largest reference."""
    saved = json.loads(path.read_bytes())["callers"]
    by_caller = {name: Costs.from_json(fields) for name, fields in saved.items()}
    own = by_caller.get(caller or "", by_caller["bcftools"])
    largest = max(own, *by_caller.values(), key=lambda costs: costs.reference_bases)
    return own if largest is own else largest.with_calling_of(own)


def save_default_costs(caller: str, costs: Costs, path: Path = DEFAULTS) -> None:
    by_caller = json.loads(path.read_bytes())["callers"] if path.exists() else {}
    by_caller[caller] = json.loads(json.dumps(asdict(costs)), parse_float=lambda text: round(float(text), 4))
    path.write_text(json.dumps({"format_version": VERSION, "callers": by_caller}, indent=1) + "\n")

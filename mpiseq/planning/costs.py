"""What a measured run cost, in the form that the model scales up."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

VERSION = 1
DEFAULTS = Path(__file__).with_name("costs.json")
"""By caller. `python -m benchmarks.model --save` rewrites them."""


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

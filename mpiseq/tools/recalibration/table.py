"""A sample's recalibration table, and its form as a GATK report."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mpiseq.errors import InputError
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.recalibration.counts import Counts
from mpiseq.tools.recalibration.covariates import (
    CELLS,
    CONTEXTS,
    CYCLE_ZERO,
    MAX_CYCLE,
    MAX_QUALITY,
    QUALITIES,
    Groups,
    table_name,
)
from mpiseq.tools.recalibration.gatk_report import Section, format_report, read_report
from mpiseq.tools.recalibration.model import GroupModel, Rows, quantize

_LEVELS = 16
_ARGUMENTS = {
    "binary_tag_name": "null",
    "covariate": "ReadGroupCovariate,QualityScoreCovariate,ContextCovariate,CycleCovariate",
    "default_platform": "null",
    "deletions_default_quality": "45",
    "force_platform": "null",
    "indels_context_size": "3",
    "insertions_default_quality": "45",
    "low_quality_tail": "2",
    "maximum_cycle_value": str(MAX_CYCLE),
    "mismatches_context_size": "2",
    "mismatches_default_quality": "-1",
    "no_standard_covs": "false",
    "quantizing_levels": str(_LEVELS),
    "recalibration_report": "null",
    "run_without_dbsnp": "false",
    "solid_nocall_strategy": "THROW_EXCEPTION",
    "solid_recal_mode": "SET_Q_ZERO",
}
_BINDING_ARGUMENTS = ("covariate", "low_quality_tail", "mismatches_context_size")
# Read groups without counts are listed among the arguments: GATK would take a row of zeros for a model.
_UNCOUNTED = "uncounted_read_group_"

_COVARIATES = {
    **{cell: (context, "Context") for cell, context in enumerate(CONTEXTS)},
    **{CYCLE_ZERO + cycle: (str(cycle), "Cycle") for cycle in range(-MAX_CYCLE, MAX_CYCLE + 1)},
}
_CELL_OF = {covariate: cell for cell, covariate in _COVARIATES.items()}

_GROUP = {"ReadGroup": "%s"}
_QUALITY = {**_GROUP, "QualityScore": "%d"}
_COVARIATE = {**_QUALITY, "CovariateValue": "%s", "CovariateName": "%s"}
_EVENT = {"EventType": "%s", "EmpiricalQuality": "%.4f"}
_TOTALS = {"Observations": "%d", "Errors": "%.2f"}


@dataclass(frozen=True, eq=False)
class Table:
    groups: Mapping[str, GroupModel | None]
    """By name. A read group in which no base was counted has None, and keeps its qualities."""

    @classmethod
    def from_counts(cls, counts: Counts, read_groups: Sequence[ReadGroup]) -> Table:
        """`read_groups` are those that the counters were given."""
        names = Groups(read_groups).names
        groups: dict[str, GroupModel | None] = dict.fromkeys(names)
        edges = np.searchsorted(counts.keys, np.arange(len(names) + 1) * QUALITIES * CELLS)
        for name, (start, stop) in zip(names, pairwise(edges), strict=True):
            if start < stop:
                groups[name] = GroupModel.of(
                    counts.keys[start:stop] % (QUALITIES * CELLS), counts.totals[start:stop]
                )
        return cls(groups)

    @classmethod
    def parse(cls, path: Path) -> Table:
        try:
            return cls(_read_groups(read_report(path)))
        except (KeyError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"cannot use {path} as a recalibration table: {reason}. Give the NAME.recal.txt of an earlier "
                "run, or a table that GATK's BaseRecalibrator made with its default covariates."
            ) from error

    def missing_read_groups(self, read_groups: Sequence[ReadGroup]) -> list[str]:
        """The names (PU, or else ID) that the table would need for these read groups, and lacks."""
        return sorted({table_name(group) for group in read_groups} - self.groups.keys())

    def report(self) -> str:
        return "".join(self.report_parts())

    def report_parts(self) -> Iterator[str]:
        overall, by_quality = [], []
        histogram = [0] * QUALITIES
        for name, model in sorted(self.groups.items()):
            if model is None:
                continue
            for _, empirical, totals in _listed(model.overall, model.reported):
                overall.append((name, "M", empirical, model.reported, *totals))
            for quality, empirical, totals in _listed(model.by_quality, model.by_quality.keys):
                by_quality.append((name, quality, "M", empirical, *totals))
                histogram[empirical] += int(totals[0])
        uncounted = sorted(name for name, model in self.groups.items() if model is None)
        arguments = _ARGUMENTS | {f"{_UNCOUNTED}{number}": name for number, name in enumerate(uncounted, 1)}
        return format_report(
            [
                Section(
                    "Arguments",
                    "Recalibration argument collection values used in this run",
                    {"Argument": "%s", "Value": "%s"},
                    list(arguments.items()),
                ),
                Section(
                    "Quantized",
                    "Quality quantization map",
                    {"QualityScore": "%d", "Count": "%d", "QuantizedScore": "%d"},
                    list(zip(range(QUALITIES), histogram, quantize(histogram, _LEVELS), strict=True)),
                ),
                Section(
                    "RecalTable0", "", _GROUP | _EVENT | {"EstimatedQReported": "%.4f"} | _TOTALS, overall
                ),
                Section("RecalTable1", "", _QUALITY | _EVENT | _TOTALS, by_quality),
                Section("RecalTable2", "", _COVARIATE | _EVENT | _TOTALS, self._cell_rows()),
            ]
        )

    def _cell_rows(self) -> Iterator[tuple[object, ...]]:
        for name, model in sorted(self.groups.items()):
            yield from sorted(
                (name, key // CELLS, *_COVARIATES[key % CELLS], "M", empirical, *totals)
                for key, empirical, totals in (
                    _listed(model.by_cell, model.by_cell.keys // CELLS) if model else ()
                )
            )


def _listed(rows: Rows, priors: ArrayLike) -> Iterator[tuple[int, int, list[float]]]:
    return zip(rows.keys.tolist(), rows.empirical(priors).tolist(), rows.totals.tolist(), strict=True)


def _read_groups(report: Mapping[str, Mapping[str, list[str]]]) -> dict[str, GroupModel | None]:
    arguments = dict(zip(report["Arguments"]["Argument"], report["Arguments"]["Value"], strict=True))
    for argument in _BINDING_ARGUMENTS:
        if arguments[argument] != _ARGUMENTS[argument]:
            raise ValueError(f"its {argument} is {arguments[argument]}, not {_ARGUMENTS[argument]}")
    groups: dict[str, GroupModel | None] = {
        name: None for argument, name in arguments.items() if argument.startswith(_UNCOUNTED)
    }
    overall = _MismatchRows(report["RecalTable0"], "EstimatedQReported")
    by_quality = _MismatchRows(report["RecalTable1"], "QualityScore")
    by_cell = _MismatchRows(report["RecalTable2"], "QualityScore", "CovariateValue", "CovariateName")
    for name in overall.numbers:
        rows = overall[name]
        if len(rows) > 1:
            raise ValueError(f"RecalTable0 lists the read group {name!r} twice")
        # No read that is recalibrated has the later cycles of a table made with a higher limit.
        reachable = [row for row in by_cell[name] if row[2] != "Cycle" or abs(int(row[1])) <= MAX_CYCLE]
        groups[name] = GroupModel(
            _quality(rows[0][0]),
            _rows([0], rows),
            _rows([int(_quality(row[0])) for row in by_quality[name]], by_quality[name]),
            _rows([int(_quality(row[0])) * CELLS + _cell(row[1], row[2]) for row in reachable], reachable),
        )
    return groups


class _MismatchRows:
    """By read group: these columns, then observations and errors. GATK 4 applies no indel rows either."""

    def __init__(self, table: Mapping[str, list[str]], *columns: str) -> None:
        self._columns = [table[column] for column in (*columns, *_TOTALS)]
        self.numbers: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        for number, (name, event) in enumerate(zip(table["ReadGroup"], table["EventType"], strict=True)):
            if event == "M":
                self.numbers[name].append(number)

    def __getitem__(self, name: str) -> list[list[str]]:
        return [[column[number] for column in self._columns] for number in self.numbers[name]]


def _rows(keys: list[int], rows: list[list[str]]) -> Rows:
    totals = np.array([(float(row[-2]), float(row[-1])) for row in rows], np.float64).reshape(-1, 2)
    if not (np.isfinite(totals).all() and (totals[:, 1] >= 0).all() and (totals[:, 0] >= totals[:, 1]).all()):
        raise ValueError("a row's errors are not between 0 and its observations")
    return Rows(np.array(keys, np.int64), totals)


def _quality(text: str) -> float:
    if not 0 <= (quality := float(text)) <= MAX_QUALITY:
        raise ValueError(f"the quality {text} is not between 0 and {MAX_QUALITY}")
    return quality


def _cell(value: str, covariate: str) -> int:
    if (value, covariate) not in _CELL_OF:
        raise ValueError(f"the covariate {covariate} {value} is not supported")
    return _CELL_OF[value, covariate]

"""Reading recalibration reports."""

from mpiseq.tools.recalibration.gatk_report import read_report


def mismatch_rows(path, *values):
    """The values in each M row of the three tables, by the row's covariates."""
    keys = ["ReadGroup", "QualityScore", "CovariateValue", "CovariateName"]
    rows = {}
    for table in map(read_report(path).get, ["RecalTable0", "RecalTable1", "RecalTable2"]):
        for row in (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)):
            if row["EventType"] == "M":
                rows[tuple(map(row.get, keys))] = [row.get(value) for value in values]
    return rows

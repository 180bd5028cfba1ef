"""Base quality recalibration by GATK 4's model: count errors, make a table of them, apply it."""

from mpiseq.tools.recalibration.applying import Recalibrator
from mpiseq.tools.recalibration.counting import Counter
from mpiseq.tools.recalibration.counts import Counts
from mpiseq.tools.recalibration.table import Table

__all__ = ["Counter", "Counts", "Recalibrator", "Table"]

"""Indel realignment as GATK 3's RealignerTargetCreator and IndelRealigner define it, in one pass.

Every decision rests on records within `padding` of it, so a region gives what the whole genome would.
"""

from mpiseq.tools.realignment.limits import longest_span_after, padding
from mpiseq.tools.realignment.stream import RealignmentStats, realign
from mpiseq.tools.realignment.targets import KnownIndel

__all__ = ["KnownIndel", "RealignmentStats", "longest_span_after", "padding", "realign"]

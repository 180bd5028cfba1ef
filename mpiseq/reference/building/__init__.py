"""Sorts the suffixes of a reference on all cores, in little memory. docs/reference.md has the method."""

from mpiseq.reference.building.budget import Budget, building_memory
from mpiseq.reference.building.sorter import sorted_rows

__all__ = ["Budget", "building_memory", "sorted_rows"]

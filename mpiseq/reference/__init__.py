"""A user's FASTA made ready for alignment: stored, indexed, and loaded once per node."""

from mpiseq.reference.ensure import Index, ensure_index
from mpiseq.reference.layout import IndexKind
from mpiseq.reference.prepared import PreparedReference, prepare_reference
from mpiseq.reference.sharing import (
    SharingError,
    check_can_share,
    check_copies_fit,
    private_index,
    reclaim_shared_indexes,
    shared_index,
)
from mpiseq.reference.store import Progress
from mpiseq.reference.tool_built import ToolIndex, ensure_tool_index

__all__ = [
    "Index",
    "IndexKind",
    "PreparedReference",
    "Progress",
    "SharingError",
    "ToolIndex",
    "check_can_share",
    "check_copies_fit",
    "ensure_index",
    "ensure_tool_index",
    "prepare_reference",
    "private_index",
    "reclaim_shared_indexes",
    "shared_index",
]

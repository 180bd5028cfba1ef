"""A user's FASTA made ready for alignment: stored, indexed, and loaded once per node."""

from mpiseq.aligners.index.ensure import Index, ensure_index
from mpiseq.aligners.index.layout import IndexKind
from mpiseq.aligners.index.prepared import PreparedReference, prepare_reference
from mpiseq.aligners.index.sharing import (
    SharingError,
    check_can_share,
    check_copies_fit,
    private_index,
    reclaim_shared_indexes,
    shared_index,
)
from mpiseq.aligners.index.store import Progress
from mpiseq.aligners.index.tool_built import ToolIndex, ensure_tool_index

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

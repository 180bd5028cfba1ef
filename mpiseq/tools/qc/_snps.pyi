from mpiseq.arrays import I64, U8

def survey(data: U8, offsets: I64, chosen: I64, codes: bytes, origin: int) -> tuple[I64, I64, I64]:
    """Of the chosen records, which lie on one contig: their mismatches, trusted stretches and doubtful ones."""

def observe(
    data: U8, offsets: I64, chosen: I64, codes: bytes, origin: int, sites: I64, firsts: I64, most: int
) -> I64:
    """Rows of record, site and base. `firsts` has the first of the sorted `sites` that each record may cover."""

from mpiseq.arrays import I64, U8

def split(data: U8, offsets: I64) -> tuple[U8, I64] | None:
    """The records with each spliced one replaced by its exons, or None if none is spliced."""

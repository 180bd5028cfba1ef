from mpiseq.arrays import I64, U8, Bool

def face_their_mates(data: U8, offsets: I64, furthest: int) -> Bool:
    """Which records point at a mate that points back, and that starts at most `furthest` bases away."""

def overlapping_mates(data: U8, offsets: I64) -> I64:
    """For each of one contig's sorted records, the index of the mate that overlaps it, or -1."""

def clip_adapters(data: U8, offsets: I64, bases: bytes, origin: int) -> tuple[U8, I64]:
    """One contig's sorted records, less their tags, soft-clipped where they pass the first base of their mate.

    `bases` are the reference from `origin` on. A reverse read may then start later, and so be out of order.
    """

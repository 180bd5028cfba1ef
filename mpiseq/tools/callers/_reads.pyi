from mpiseq.arrays import I64, U8, Bool

def have_aligned_bases(data: U8, offsets: I64) -> Bool: ...
def without_tags(data: U8, offsets: I64) -> U8: ...
def transplant(data: U8, offsets: I64, wanted: Bool, without_qualities: Bool, contig: int, origin: int) -> U8:
    """The wanted records, less their tags, on a contig that begins at position `origin` of their own.

    All pairs become proper.
    """

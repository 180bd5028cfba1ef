from mpiseq.arrays import I64, U8

def survey(data: U8, offsets: I64, max_span: int, max_insert: int) -> I64:
    """Three rows: each record's locus, its end if it takes part and else 0, and its name's hash."""

def indel_loci(data: U8, offsets: I64, ends: I64) -> I64:
    """Start and end of each indel in non-duplicates that take part. An insertion covers both its neighbours."""

def split_tags(record: U8) -> dict[bytes, bytes]:
    """The type and value of each tag of one record, by name and in order."""

def bin_of(start: int, end: int) -> int: ...

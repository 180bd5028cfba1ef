from mpiseq.arrays import I64, U8

def survey(data: U8, offsets: I64, bases: bytes, origin: int) -> list[I64]:
    """Three sorted lists of positions: where a call is possible, where BAQ is sure to be applied, and
    where it may be because an indel follows. `bases` is the reference from position `origin` on.
    """

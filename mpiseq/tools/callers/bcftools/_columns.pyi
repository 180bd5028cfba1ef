from mpiseq.arrays import I64, U8

def survey(data: U8, offsets: I64, bases: bytes, origin: int) -> tuple[I64, I64, I64, I64]:
    """Where a call is possible, how far from each of these it may reach, where BAQ is sure to be applied, and
    where it may be because an indel follows. `bases` is the reference from position `origin` on.
    """

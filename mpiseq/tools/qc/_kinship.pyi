from mpiseq.arrays import I64, U64

def compare(own: U64, others: U64) -> I64:
    """A sample has a row of bits for each genotype. The result has the counts of a `Likeness` for each other one."""

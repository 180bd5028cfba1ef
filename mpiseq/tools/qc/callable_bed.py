"""The BED file of where a sample has enough reliably mapped reads, made in pieces that show no seams."""

from collections.abc import Iterable, Iterator, Sequence

from mpiseq.formats import bgzf
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.intervals import Intervals


def piece_of(stretches: Intervals, contigs: Sequence[Contig]) -> tuple[list[Interval], bytes]:
    """A region's first and last stretch, which may go on in its neighbours, and the compressed lines between them."""
    found = list(stretches)
    return [*found[:1], *found[1:][-1:]], _lines(found[1:-1], contigs)


def seams(ends: Iterable[Sequence[Sequence[int]]], contigs: Sequence[Contig]) -> Iterator[bytes]:
    """From the regions' first and last stretches: what goes before each piece's lines, and after the last."""
    waiting: list[Interval] = []
    for some in ends:
        if len(some) < 2:
            waiting += [Interval(*only) for only in some]
            yield b""
        else:
            yield _lines(Intervals([*waiting, Interval(*some[0])]), contigs)
            waiting = [Interval(*some[1])]
    yield _lines(Intervals(waiting), contigs)


def _lines(stretches: Iterable[Interval], contigs: Sequence[Contig]) -> bytes:
    text = "".join(f"{contigs[contig].name}\t{start}\t{end}\n" for contig, start, end in stretches)
    return bgzf.compress(text.encode())

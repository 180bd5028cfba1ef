"""Known sites, as many as dbSNP 138 has and with lines like its own."""

from functools import partial
from pathlib import Path
from typing import Final

import numpy as np

from benchmarks.human.columns import Column, lines, long_numbers, short_numbers
from benchmarks.human.genome import Genome, Tile
from benchmarks.human.layout import plan
from benchmarks.human.making import drafted, in_order, seeded
from benchmarks.human.variants import Sites, planted_sites, random_sites
from mpiseq.formats import bgzf

_FULL_COUNT: Final = 60_000_000
_KNOWN_SHARE: Final = 0.95
_BATCH_LINES: Final = 8192
_INFO: Final = {
    "RS": "Integer",
    "RSPOS": "Integer",
    "SAO": "Integer",
    "SSR": "Integer",
    "VC": "String",
    "VP": "String",
    "WGT": "Integer",
    "dbSNPBuildID": "Integer",
}
_CLASSES: Final = np.array([b"DIV", b"SNV"])
_PROPERTIES: Final = np.array([b"000001000002", b"080005000002", b"000005170016", b"080001100014"])


def write_known_sites(genome: Genome, na12878: Path, workers: int) -> None:
    tiles = genome.tiles()
    # A thousandth of the bases are known because the person has them.
    rate = _FULL_COUNT * genome.scale / sum(tile.end - tile.start for tile in tiles) - 1.2e-3
    header = [
        "##fileformat=VCFv4.2",
        "##source=synthetic",
        *(f'##INFO=<ID={key},Number=1,Type={kind},Description="As in dbSNP">' for key, kind in _INFO.items()),
        *(f"##contig=<ID={contig.name},length={contig.length}>" for contig in plan(genome.bases)),
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n",
    ]
    with drafted(genome.known_sites) as draft, draft.open("wb") as file:
        file.write(bgzf.compress("\n".join(header).encode()))
        file.writelines(in_order(partial(_tile_blocks, genome, na12878, rate), tiles, workers))
        file.write(bgzf.EOF)


def _tile_blocks(genome: Genome, na12878: Path, rate: float, tile: Tile) -> bytes:
    rng, text = seeded("known sites", tile.number), genome.fetch(tile.contig, tile.start, tile.end)
    planted, others = planted_sites(genome, na12878, tile, text), random_sites(rng, text, rate, 1)
    is_known = rng.random(len(planted.starts)) < _KNOWN_SHARE
    sites = Sites._make(map(np.concatenate, zip(planted.take(is_known), others, strict=True)))
    order = np.argsort(sites.starts, kind="stable")
    batches = []
    for done in range(0, len(order), _BATCH_LINES):  # Small enough to stay in the cache.
        batch = sites.take(order[done : done + _BATCH_LINES])
        count = len(batch.starts)
        position = long_numbers(batch.starts + tile.start + 1)
        name = long_numbers(rng.integers(1, 400_000_000, count))
        kinds, properties = _CLASSES[batch.is_snp.astype(np.intp)], rng.choice(_PROPERTIES, count)
        columns: list[Column] = [tile.contig.encode(), b"\t", *position, b"\trs", *name]
        columns += [b"\t", batch.refs, b"\t", batch.alts, b"\t.\t.\tRS=", *name, b";RSPOS=", *position]
        columns += [b";SAO=0;SSR=0;VC=", kinds, b";VP=0x050000", properties, b"000100;WGT=1;dbSNPBuildID="]
        columns += [short_numbers(rng.integers(129, 139, count)), b"\n"]
        batches.append(lines(count, columns).translate(None, b"\0"))
    return bgzf.compress(b"".join(batches), bgzf.FASTEST)

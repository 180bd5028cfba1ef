import random

import numpy as np
import pysam
import pytest
import zstandard

from mpiseq.formats.bam.blocks import BlockError, Labelled, pack, unpack
from tests.helpers.support import sam

HEADER = pysam.AlignmentHeader.from_references(["a"], [1000])


def random_batch(rng, count):
    def line():
        length = rng.choice([0, 1, 2, 7, 150])
        bases, qualities = ("".join(rng.choices(letters, k=length)) or "*" for letters in ("ACGTN", "#5I"))
        cigar = rng.choice([f"{length}M", f"1H{length}M3D"]) if length else "5M"
        tags = rng.choice(["", " NM:i:3", " ZB:B:s,1,2 RG:Z:x"])
        return f"{'r' * rng.randint(1, 254)} 0 a {rng.randint(1, 800)} 60 {cigar} * 0 0 {bases} {qualities}{tags}"

    labels = np.array([rng.getrandbits(64) for _ in range(count)], np.uint64)
    return Labelled(sam(HEADER, *(line() for _ in range(count))), labels)


def content(batch):
    return batch.records.data.tobytes(), batch.records.offsets.tolist(), batch.labels.tolist()


@pytest.mark.parametrize("count", [0, 1, 2, 50, 2000])
def test_a_block_gives_its_records_back(count):
    batch = random_batch(random.Random(count), count)
    assert content(unpack(pack(batch))) == content(batch)
    assert content(unpack(pack(batch.slice(count // 2, count)))) == content(batch.slice(count // 2, count))


def test_a_block_of_the_first_version_is_read():
    batch = random_batch(random.Random(1), 9)
    whole = (9).to_bytes(8, "little") + batch.labels.tobytes() + batch.records.data.tobytes()
    assert content(unpack(zstandard.compress(whole))) == content(batch)


def test_changed_columns_are_refused_or_give_sound_records_of_the_same_size():
    rng, refused = random.Random(1), 0
    batch = random_batch(rng, 4)
    columns = zstandard.decompress(pack(batch))
    for _ in range(2000):
        changed = bytearray(columns)
        changed[rng.randrange(8 + 4 * 44)] = rng.choice([0, 1, 0x7F, 0x80, 0xFF])
        try:
            assert len(unpack(zstandard.compress(changed)).records.data) == len(batch.records.data)
        except BlockError:
            refused += 1
    assert refused > 300
    for size in range(len(columns)):
        with pytest.raises(BlockError):
            unpack(zstandard.compress(columns[:size]))

"""The inflater against zlib. `test_sanitizers.py` runs these again."""

import gzip
import random
import zlib

import numpy as np
import pytest

from mpiseq.formats.gzip import _native
from mpiseq.formats.gzip.spans import START, Chain, Damaged, Impassable, Place, SpanReader
from tests.helpers.spans import ROUNDS, odd_gzip, small_blocks
from tests.helpers.support import fastq


def reader(data, start, stop, capacity=1 << 17, step=64):
    def read(first, last):
        return data[first:last]

    return SpanReader(read, len(data), start, stop, capacity, step)


def inflate(data, span_bytes):
    """Each span from where the one before ended."""
    place, chain, texts = START, Chain(), []
    while place != START.moved(len(data)):
        span = reader(data, place.byte, place.byte + span_bytes).from_place(place)
        text, members = span.resolve(chain.window_of(span.next_window))
        chain.check(members)
        texts.append(text)
        place = span.end
    return b"".join(texts)


def any_bytes(rng):
    """With matches of all lengths and distances, and bytes so rare that their codes are long."""
    text = bytearray(
        rng.choices(range(256), [0.8 ** (byte % 50) for byte in range(256)], k=rng.randrange(1, 6000))
    )
    for _ in range(rng.choice([0, 30, 500])):
        start = -rng.randint(1, min(len(text), rng.choice([9, 300, 40_000])))
        length = rng.choice([3, 10, rng.randrange(600)])
        text += (text[start:][:length] * length)[:length] + rng.randbytes(rng.randrange(3))
    return bytes(text)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 20])):
        at = rng.randrange(min(len(data), rng.choice([60, 10**6])))
        flipped = bytes([data[at] ^ 1 << rng.randrange(8)])
        data[at : at + 1] = rng.choice([flipped, flipped, rng.randbytes(9), bytes(40), b"\xff" * 9])
    return bytes(data[: rng.choice([len(data), len(data), rng.randrange(1, len(data))])])


def by_zlib(data):
    """None if it refuses. Unlike the module gzip, it checks the headers."""
    text = b""
    while data := data.lstrip(b"\0"):
        member = zlib.decompressobj(31)
        try:
            text += member.decompress(data)
        except zlib.error:
            return None
        if not member.eof:
            return None
        data = member.unused_data
    return text


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_any_bytes_in_any_blocks_come_back(seed):
    rng = random.Random(seed)
    for _ in range(10):
        text = any_bytes(rng)
        assert inflate(odd_gzip(text, rng), rng.choice([50, 1000, 10**6])) == text


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_damaged_gzip_is_refused_exactly_if_zlib_refuses_it(seed):
    rng, refused = random.Random(seed), 0
    for text in any_bytes(rng)[:9000], fastq(seed, 20), b"A" * 999:
        whole = odd_gzip(text, rng)
        for _ in range(100):
            data = mutated(whole, rng)
            try:
                found = inflate(data, rng.choice([300, 10**6]))
            except (Damaged, Impassable):
                found, refused = None, refused + 1
            assert found == by_zlib(data)
    assert refused > 150


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_from_any_bit_the_inflater_keeps_within_its_input_and_its_room(seed):
    rng = random.Random(seed)
    whole = odd_gzip(any_bytes(rng), rng)
    for _ in range(500):
        # Unlike bytes, an array has no spare byte at its end to hide a read from the sanitizer.
        data = np.frombuffer(mutated(whole, rng), np.uint8).copy()
        bit, capacity = rng.randrange(8 * len(data)), rng.choice([0, 276, 300, 1000, 20_000])
        start = rng.choice([(bit, False), START, _native.find_landmark(data, bit, 1 << 40) or START])
        inflater = _native.Inflater(*start, capacity)
        inflater.advance(data, 1 << 40)
        assert start[0] <= inflater.place[0] <= 8 * len(data)
        assert len(inflater.symbols) <= _native.WINDOW_BYTES + capacity
        assert inflater.symbols.max() < 256 + _native.WINDOW_BYTES


@pytest.mark.parametrize("level", [0, 1, 9])
def test_a_guess_starts_where_the_span_before_it_ends(level):
    text = fastq(1, 2000)
    data = b"".join(small_blocks(part, level, memory_level=2) for part in (text[:99_999], text[99_999:]))
    if not level:
        packer = zlib.compressobj(0, wbits=31)
        parts = (
            packer.compress(text[at : at + 900]) + packer.flush(zlib.Z_SYNC_FLUSH)
            for at in range(0, 99_000, 900)
        )
        data = b"".join(parts) + packer.flush()
    starts = range(0, len(data) - 3000, 3000)
    spans = [reader(data, start, start + 3000, step=1000).from_landmark() for start in starts]
    assert [span.start for span in spans] == [START, *(span.end for span in spans[:-1])]
    assert len({span.start.bit % 8 for span in spans}) == (8 if level else 2)


def test_a_member_cannot_refer_to_the_one_before():
    packer = zlib.compressobj(wbits=-15, zdict=b"ACGT" * 9)
    blocks = packer.flush(zlib.Z_SYNC_FLUSH) + packer.compress(b"ACGT" * 9) + packer.flush()
    sound = gzip.compress(b"ACGT" * 9)
    with pytest.raises(Damaged, match="before its start"):
        inflate(sound + sound[:10] + blocks + sound[-8:], 10**6)


def test_more_members_than_a_span_can_note_end_it_early():
    data = gzip.compress(b"ab") * 20_000
    assert reader(data, 0, len(data)).from_place(START).end < Place(8 * len(data))
    assert inflate(data, len(data)) == b"ab" * 20_000

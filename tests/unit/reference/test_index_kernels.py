"""Positions, rows and counts beyond 32 bits. The large arrays cost nothing, being mostly untouched."""

import mmap

import numpy as np
import pytest

from mpiseq.reference import _kernels, bwa_files
from mpiseq.reference.building import _native
from mpiseq.reference.packed import PackedReference
from mpiseq.reference.rows import Rows

FAR = 1 << 32
MAP_NORESERVE = 0x4000


def untouched(count, dtype):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, flags), dtype)


def test_packing_and_reading_bases_beyond_32_bits():
    length = FAR + 8
    pac = untouched(length // 4 + 2, np.uint8)
    _kernels.pack_bases(b"CGTTGAC", pac, FAR + 1, 0)
    assert pac[FAR // 4 :].tolist() == [0b00011011, 0b11100001, 0, 0]
    assert not pac[:4].any()
    symbols = PackedReference(length, pac, "", "").symbols_at(np.arange(FAR + 5, FAR + 11))
    assert bytes(b"ACGT"[symbol] for symbol in symbols) == b"GAC" + b"GTC"


@pytest.mark.parametrize("start", [0, 128, FAR - 64, FAR + 64])
def test_walking_rows_and_positions_beyond_32_bits(start):
    """In a text of one base repeated, row r is position n - r and follows r of that base."""
    length, stop = FAR + 200, start + 128
    blocks = untouched(8 * (length // 64 + 1), np.uint64).reshape(-1, 8)
    high, low = (untouched(length // 8 + 1, dtype) for dtype in (np.uint8, np.uint32))
    index = Rows(length + 1, length, blocks, high, low)
    index.part(start, stop).set_symbols(np.full(128, 2, np.uint8))
    blocks[start // 64 : stop // 64, 2] = [start, start + 64]
    index.part(start, stop + 1).set_positions(32, length - np.arange(start, stop + 1, 32))

    def walk():
        return _kernels.fill_samples(
            blocks, np.array([0, 0, 0, length, length]), length, high, low, start, stop
        )

    assert walk()
    assert index.part(start, stop).positions(8).tolist() == [length - row for row in range(start, stop, 8)]
    high[stop // 8] ^= 1
    assert not walk()


def test_sorted_suffixes_beyond_32_bits_become_rows():
    positions, before = 3 * FAR + np.arange(70), np.arange(70) % 4
    rows = Rows.blank(70)
    entries = (positions << 2 | before).astype(np.uint64) | np.uint64(0xABCDEF << 40)
    assert _native.encode_rows(entries, rows.blocks, rows.high, rows.low) is None
    assert rows.positions(8).tolist() == positions[::8].tolist()
    assert rows.symbols().tolist() == before.tolist()


def test_counts_beyond_32_bits_in_a_bwt():
    counts = np.array([FAR - 1, 0, 0, 3 * FAR], np.uint64)
    words = _kernels.encode_bwt(np.array([0, 3] * 65, np.uint8), counts)
    assert words[16:24].view(np.uint64).tolist() == [FAR + 63, 0, 0, 3 * FAR + 64]
    assert counts.tolist() == [FAR + 64, 0, 0, 3 * FAR + 65]


def test_reading_rows_beyond_32_bits_from_bwa_files(tmp_path):
    symbols = np.random.default_rng(1).integers(0, 4, 256, np.uint8)
    with (tmp_path / "index.bwt").open("wb") as bwt, (tmp_path / "index.sa").open("wb") as sa:
        bwt.seek(40 + FAR // 2)
        bwt.write(_kernels.encode_bwt(symbols, np.zeros(4, np.uint64)))
        sa.seek(56 + 8 * (FAR // 32 - 1))
        sa.write(np.array([FAR + 5, 7], np.int64))
    rows = bwa_files.symbols(tmp_path / "index", FAR + 3, FAR, FAR + 257)
    assert rows.tolist() == [*symbols[:3], _kernels.NO_BASE, *symbols[3:]]
    assert bwa_files.positions(tmp_path / "index", FAR, FAR + 64).tolist() == [FAR + 5, 7]


@pytest.mark.parametrize("seed", range(20))
def test_a_walk_through_noise_stays_in_bounds_and_fails(seed):
    rng = np.random.default_rng(seed)
    index, bases_below = Rows.blank(1001), np.arange(0, 1001, 250)
    index.blocks[:] = rng.integers(0, 1 << int(rng.integers(1, 64)), index.blocks.shape)
    index.low[:] = rng.integers(0, 1000, len(index.low))
    assert not _kernels.fill_samples(index.blocks, bases_below, 17, index.high, index.low, 0, 1001)


def test_kernels_refuse_arrays_that_are_too_short():
    index, bases_below = Rows.blank(101), np.arange(0, 101, 25)
    for call in (
        lambda: _kernels.pack_bases(b"ACGTA", np.zeros(2, np.uint8), 4, 0),
        lambda: _native.Text(np.zeros(2, np.uint8), 9),
        lambda: _kernels.set_masks(np.zeros(129, np.uint8), index.blocks),
        lambda: _kernels.decode_bwt(np.zeros(9, np.uint32), 17),
        lambda: _kernels.fill_samples(index.blocks[:1], bases_below, 1, index.high, index.low, 0, 101),
        lambda: _kernels.fill_samples(index.blocks, bases_below, 1, index.high, index.low, 0, 102),
    ):
        with pytest.raises(ValueError, match="sizes"):
            call()

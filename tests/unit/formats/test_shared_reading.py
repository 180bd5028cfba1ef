"""The shared reader against the serial one."""

import bz2
import gzip
import os
import pickle
import random
import re
import zlib

import pytest

from mpiseq.errors import InputError
from mpiseq.formats import bgzf
from mpiseq.formats.fastq import records
from mpiseq.formats.fastq.cutting import NoReads
from mpiseq.formats.fastq.holder import Holder
from mpiseq.formats.fastq.scattered import AwaitedChecksum
from mpiseq.system import traffic
from tests.helpers.jobs import wait_for
from tests.helpers.spans import ROUNDS, Ranks, lane_of, odd_gzip, serial_chunks, small_blocks
from tests.helpers.support import fastq

TEXT = fastq(1, 1500)


def odd_fastq(rng, count):
    newline, lines = rng.choice(["\n", "\r\n"]), []
    gaps = rng.choice([[""], ["", "", newline, " \t", newline * 40, "\n" * 1200]])
    comments = rng.choice([[""], [" 1:N:0", " é→ @x", *[""] * 9, " " + "x" * 1500]])
    lengths = rng.choice([[100], [0, 1, 19, 36, 151], [*[50] * 30, 300, 3000]])
    for number in range(count):
        length, title = rng.choice(lengths), f"r{number}{rng.choice(comments)}"
        bases, qualities = ("".join(rng.choices(letters, k=length)) for letters in ("ACGT", "@@+I"))
        lines += [f"{rng.choice(gaps)}@{title}", bases, rng.choice(["+", "+" + title]), qualities]
    end = rng.choice([newline, newline * 5, "" if lines[-1] else newline])
    return (rng.choice(["", "\ufeff"]) + newline.join(lines) + end).encode()


def as_bgzf(text, block_bytes=700):
    return (
        b"".join(bgzf.compress(text[at : at + block_bytes]) for at in range(0, len(text), block_bytes))
        + bgzf.EOF
    )


def outcome(read, lane, chunk_bases):
    """The checked reads, or the error."""
    try:
        return [chunk.parse(None).text.tobytes() for chunk in read(lane, chunk_bases)]
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(30 * ROUNDS))
def test_chunks_are_the_serial_readers_byte_for_byte(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(records, "BLOCK_BYTES", rng.choice([61, 1000, 1 << 20]))
    span_bytes = rng.choice([3, 40, 300, 2000, 10**6])
    count, files = 2 * rng.randint(1, min(100, 1 + span_bytes // 8)), rng.choice([1, 2])
    ways = [odd_gzip, odd_gzip, odd_gzip, lambda text, _: text, lambda text, _: as_bgzf(text)]
    contents = [rng.choice(ways)(odd_fastq(rng, count), rng) for _ in range(files)]
    lane = lane_of(tmp_path, *contents, interleaved=files == 1 and rng.random() < 0.5)
    chunk_bases, ranks = rng.choice([1, 700, 5000]), Ranks(span_bytes, ahead=rng.choice([1, 2, 9]))
    assert ranks.chunks(lane, chunk_bases) == serial_chunks(lane, chunk_bases)
    assert not ranks.has_fallen_back
    wait_for(ranks.hold_nothing)


def test_blank_lines_at_a_blocks_end_are_cut_as_old_checkpoints_have_them(tmp_path):
    record = b"\n" * 900 + b"@r\n" + b"A" * 45 + b"\n+\n" + b"I" * 45 + b"\n"
    lane = lane_of(tmp_path, gzip.compress(record * 2500))
    (chunk,) = Ranks(1000).chunks(lane, 10**6)
    assert (len(chunk.texts[0]), chunk.checksum()) == (2491304, 699263643)


@pytest.mark.parametrize("pack", [lambda text: small_blocks(text, memory_level=2), as_bgzf, bytes])
def test_spans_need_not_wait_for_each_other_and_each_byte_is_read_about_once(pack, tmp_path):
    content = pack(TEXT)
    lane, ranks = lane_of(tmp_path, content), Ranks(len(content) // 9)
    traffic.take()
    expected = serial_chunks(lane, 5000)
    assert len(content) == traffic.take().bytes[traffic.INPUT_READ]
    stream = [(chunk.fetch(), weight) for chunk, weight in ranks.stream(lane, 5000)]
    chunks, weights = zip(*stream, strict=True)
    assert list(chunks) == expected
    assert (ranks.spans >= 9, ranks.gaps) == (True, 0)
    assert len(content) <= traffic.take().bytes[traffic.INPUT_READ] < 1.1 * len(content)
    assert sum(weights) == pytest.approx(len(content), abs=50)
    assert min(weights) > max(weights) / 3


def test_fixed_blocks_stay_shared(tmp_path):
    lane, ranks = lane_of(tmp_path, small_blocks(TEXT, strategy=zlib.Z_FIXED) * 4), Ranks(5000, 50_000)
    assert ranks.chunks(lane, 5000) == serial_chunks(lane, 5000)
    assert (ranks.gaps > 5, ranks.has_fallen_back) == (True, False)


def test_gzip_within_a_header_misleads_the_guesses_but_not_the_reader(tmp_path):
    text, decoy = fastq(3, 100), gzip.compress(b"@decoy\nA\n+\nI\n") * 100
    member = small_blocks(text[9000:])
    member = member[:3] + b"\4" + member[4:10] + len(decoy).to_bytes(2, "little") + decoy + member[10:]
    lane, ranks = lane_of(tmp_path, small_blocks(text[:9000]) + member), Ranks(1000)
    assert b"".join(chunk.texts[0] for chunk in ranks.chunks(lane, 5000)) == text
    assert not ranks.has_fallen_back
    assert any(method == Holder.discard for method, *_ in ranks.calls)
    wait_for(ranks.hold_nothing)


def test_a_stretch_that_inflates_hundreds_of_times_is_held_in_small_parts(tmp_path):
    empty = b"@r\n" + b"N" * 2000 + b"\n+\n" + b"N" * 2000 + b"\n"
    lane, ranks = lane_of(tmp_path, small_blocks(TEXT + empty * 1500 + TEXT)), Ranks(10**6, 50_000)
    assert ranks.chunks(lane, 20_000) == serial_chunks(lane, 20_000)
    assert not ranks.has_fallen_back
    assert ranks.most_text_held < 8 * 100_000  # The spans ahead, one in a gap, and those of the next chunk.


def test_huge_records_wait_with_their_holder_until_their_turn(tmp_path):
    text = (b"@a " + b"x" * 150_000 + b"\nA\n+\nI\n" + b"@b\nC\n+\nI\n" * 9 + b"\n" * 150_000) * 9
    lane, ranks = lane_of(tmp_path, text), Ranks(100_000)
    assert ranks.chunks(lane, 500) == serial_chunks(lane, 500)
    answers = [future.result() for method, _, future in ranks.calls if method == Holder.scan]
    assert len(answers) > 20
    assert max(len(pickle.dumps(answer)) for answer in answers) < 70_000
    wait_for(ranks.hold_nothing)


def test_known_chunks_give_only_checksums_and_no_span_is_left_behind(tmp_path):
    lane, ranks = lane_of(tmp_path, small_blocks(TEXT), as_bgzf(TEXT)), Ranks(3000)
    expected = serial_chunks(lane, 1000)
    known = {*range(100), 102, 150}
    stream = ranks.stream(lane, 1000, known)
    for ordinal, (chunk, _) in zip(range(160), stream, strict=False):
        assert isinstance(chunk, AwaitedChecksum) == (ordinal in known)
        if ordinal in known:
            assert chunk.checksum() == expected[ordinal].checksum()
        elif ordinal % 2:
            assert chunk.fetch() == chunk.fetch() == expected[ordinal]
        else:
            chunk.release()
    assert not ranks.hold_nothing()
    stream.close()
    wait_for(ranks.hold_nothing)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (bz2.compress(TEXT), "neither gzip nor plain"),
        (
            small_blocks(TEXT) + gzip.compress(TEXT[: TEXT.index(b"@r9 ")] * 200),
            r"chunk \d+ on: .* too large",
        ),
        (b"@\n+\n+\n@\n" * 900, "guessed wrongly"),
    ],
    ids=["bzip2", "a huge block", "plus for a base"],
)
def test_the_serial_reader_takes_over_and_the_log_says_why(content, reason, tmp_path):
    lane, ranks = lane_of(tmp_path, content), Ranks(1001, 30_000)
    assert ranks.chunks(lane, 5000) == serial_chunks(lane, 5000)
    assert re.search(f"one rank reads {lane.files[0]}.*{reason}", ranks.log[-1])
    wait_for(ranks.hold_nothing)


def test_a_file_that_other_hosts_cannot_see_is_read_by_one_rank(tmp_path):
    lane, ranks = lane_of(tmp_path, small_blocks(TEXT)), Ranks(3000)
    call = ranks.call

    def call_elsewhere(rank, method, *arguments):
        if rank == 2 and method == Holder.open:
            arguments = arguments[0]._replace(location=tmp_path / "absent"), *arguments[1:]
        return call(rank, method, *arguments)

    ranks.call = call_elsewhere
    assert ranks.chunks(lane, 1000) == serial_chunks(lane, 1000)
    assert "No such file" in ranks.log[-1]


def test_a_file_that_changes_meanwhile_is_refused(tmp_path):
    lane = lane_of(tmp_path, TEXT)
    stream = Ranks(3000).stream(lane, 1000)
    next(stream)
    lane.files[0].write_bytes(TEXT.replace(b"A", b"C"))
    os.utime(lane.files[0], (1, 1))
    with pytest.raises(InputError, match="R1: it changed while it was being read"):
        list(stream)


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_malformed_text_gets_the_serial_readers_error(seed, tmp_path):
    rng = random.Random(seed)
    sound = fastq(seed, 60)
    for _ in range(5):
        lines = sound.splitlines(keepends=True)
        at = rng.randrange(len(lines))
        lines[at:] = rng.choice([lines[at + 1 :], [b"x", *lines[at:]], [lines[at][:-2]], lines[at + 4 :]])
        contents = rng.choice([[b"".join(lines)], [sound.replace(b"note", b"mate"), b"".join(lines)]])
        lane = lane_of(tmp_path, *map(small_blocks, contents))
        ranks = Ranks(rng.choice([100, 2000]))
        assert outcome(ranks.chunks, lane, 900) == outcome(serial_chunks, lane, 900)
        wait_for(ranks.hold_nothing)


def test_an_empty_file_has_no_reads(tmp_path):
    for content in gzip.compress(b""), b"\n" * 99, b"\xef\xbb\xbf":
        with pytest.raises(NoReads):
            Ranks(2).chunks(lane_of(tmp_path, content), 1000)


def two_members(text):
    return small_blocks(text[:1000]) + small_blocks(text[1000:], level=0)


@pytest.mark.parametrize("pack", [small_blocks, two_members, as_bgzf])
def test_a_flipped_bit_is_an_error_that_names_the_file_unless_gzip_ignores_it(pack, tmp_path):
    rng, text = random.Random(1), fastq(2, 12)
    whole, mates = pack(text), text.replace(b"note", b"mate")
    expected = outcome(serial_chunks, lane_of(tmp_path, whole, mates), 300)
    bits = range(8 * len(whole))
    edges = [*bits[:160:11], *bits[-64::9]]
    for bit in bits if ROUNDS > 1 else [*edges, *rng.sample(bits, 20)]:
        content = bytearray(whole)
        content[bit // 8] ^= 1 << bit % 8
        lane, ranks = lane_of(tmp_path, content, mates), Ranks(200)
        found = outcome(ranks.chunks, lane, 300)
        if isinstance(found, str):
            assert str(lane.files[0]) in found
        else:
            assert (found, gzip.decompress(content)) == (expected, text)
        wait_for(ranks.hold_nothing)


@pytest.mark.parametrize("pack", [small_blocks, as_bgzf])
def test_a_truncation_is_an_error_that_names_the_file(pack, tmp_path):
    whole = pack(fastq(2, 12))
    sizes = range(1, len(whole))
    between_blocks = [size for size in sizes if whole[size:].startswith(bgzf.EOF[:16])]
    for size in sizes if ROUNDS > 1 else [*sizes[:20], *sizes[20::59], *sizes[-12:], *between_blocks]:
        lane = lane_of(tmp_path, whole[:size])
        with pytest.raises(InputError, match=str(lane.files[0])):
            Ranks(200).chunks(lane, 300)

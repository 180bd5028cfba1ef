import errno
import random
import shutil
from pathlib import Path

import pytest

from mpiseq.system import shelf
from mpiseq.system.shelf import Shelf

SIZE = 1 << 16


@pytest.fixture
def folders(tmp_path):
    for name in ("scratch", "out"):
        (tmp_path / name).mkdir()
    return tmp_path / "scratch", tmp_path / "out"


def allocated(folder):
    """By this process's nameless files in it."""
    links = [link for link in list(Path("/proc/self/fd").iterdir()) if link.is_symlink()]
    return sum(link.stat().st_blocks * 512 for link in links if link.readlink().parent == folder)


def fill(kept, count):
    contents = [random.Random(number).randbytes(SIZE) for number in range(count)]
    return {kept.put(content): content for content in contents}


@pytest.mark.parametrize("limit", ["little free room", "a quota"])
def test_it_fills_memory_then_scratch_then_out(limit, folders, monkeypatch):
    scratch, out = folders
    kept = Shelf(2 * SIZE, scratch, out)
    places = fill(kept, 5)
    assert (allocated(scratch), allocated(out)) == (3 * SIZE, 0)
    append = shelf._Disk.append

    def within_quota(disk, data):
        if disk.folder == scratch:
            raise OSError(errno.EDQUOT, "quota")
        return append(disk, data)

    if limit == "a quota":
        monkeypatch.setattr(shelf._Disk, "append", within_quota)
    else:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: (1000, 900, 100))
    places |= fill(kept, 4)
    assert (allocated(scratch), allocated(out), kept.bytes_in_out) == (3 * SIZE, 4 * SIZE, 4 * SIZE)
    assert len(places) == 9 and all(kept.get(place, SIZE) == content for place, content in places.items())
    kept.close()
    assert allocated(scratch) == allocated(out) == 0


def test_what_is_freed_gives_its_room_back_and_leaves_the_rest(folders):
    _, out = folders
    kept = Shelf(SIZE, None, out)
    places = fill(kept, 7)
    freed = [list(places)[number] for number in (0, 2, 3, 5)]
    kept.free((place, SIZE) for place in freed)
    assert allocated(out) == 3 * SIZE
    assert all(kept.get(place, SIZE) == places[place] for place in places.keys() - freed)
    kept.put(bytes(SIZE))
    assert allocated(out) == 3 * SIZE

"""A node's copies of shared files, and waiting for a file to show."""

import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpiseq.errors import ResourceError
from mpiseq.system import folders
from mpiseq.system.node_copies import NodeCopy, Original, node_copy, pieces_of
from tests.helpers.support import flip_a_byte


@pytest.fixture
def originals(tmp_path):
    rng = random.Random(2)
    for name in ("db.nsq", "db name.nin"):
        (tmp_path / name).write_bytes(rng.randbytes(300_000))
    return [Original.at(path) for path in sorted(tmp_path.iterdir())]


def stage(originals, scratch):
    with node_copy(originals, scratch) as copy:
        for original in originals:
            assert (copy.folder / original.path.name).read_bytes() == original.path.read_bytes()
        return copy


def test_concurrent_jobs_share_one_copy(originals, tmp_path):
    def inode(_):
        return (stage(originals, tmp_path / "scratch").folder / "db.nsq").stat().st_ino

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(inode, range(6)))) == 1


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink, lambda path: os.truncate(path, 10)])
@pytest.mark.parametrize("name", ["db.nsq", ".checksums.json"])
def test_a_damaged_copy_is_replaced(originals, tmp_path, damage, name):
    damage(stage(originals, tmp_path / "scratch").folder / name)
    warnings = stage(originals, tmp_path / "scratch").warnings
    assert name != "db.nsq" or "db.nsq in --scratch was damaged" in warnings[0]
    assert not stage(originals, tmp_path / "scratch").warnings


def test_a_changed_original_is_copied_anew_but_not_in_the_midst_of_a_job(originals, tmp_path):
    stage(originals, tmp_path / "scratch")
    originals[0].path.write_bytes(b"new")
    stage([Original.at(original.path) for original in originals], tmp_path / "scratch")
    with pytest.raises(ResourceError, match="has changed since the job began"):
        stage(originals, tmp_path / "elsewhere")


def test_an_old_copy_goes_unless_it_is_in_use(originals, tmp_path):
    with node_copy(originals[:1], tmp_path / "scratch") as old:
        os.utime(old.folder / ".in-use", (0, 0))
        recent = stage(originals[1:], tmp_path / "scratch")
        assert old.folder.exists()
    stage(originals, tmp_path / "scratch")
    assert recent.folder.exists() and not old.folder.exists()


def test_without_room_the_originals_are_read(originals, tmp_path, monkeypatch):
    unused = stage(originals[:1], tmp_path / "scratch")
    full = shutil.disk_usage(tmp_path)._replace(free=1000)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: full)
        copy = stage(originals, tmp_path / "scratch")
    assert "no room" in copy.warnings[0] and not unused.folder.exists()
    assert (copy.folder / "db.nsq").is_symlink()
    assert not (stage(originals, tmp_path / "scratch").folder / "db.nsq").is_symlink()


def test_jobs_that_copy_at_once_count_each_others_room_and_leave_no_draft(originals, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    room = shutil.disk_usage(tmp_path)._replace(free=3 * sum(original.size for original in originals))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: room)
    with NodeCopy(originals, scratch) as first, NodeCopy(originals, scratch) as second:
        assert first.begin() == second.begin() == originals
        assert "no room" in stage(originals, scratch).warnings[0]
        for piece in pieces_of(originals):
            first.fill(piece)
            second.fill(piece, lambda place, piece=piece: place.__setitem__(slice(None), first.view(piece)))
        for copy in (first, second):
            copy.check()
            copy.finish()
    killed = first.folder / ".drafts-0"
    killed.mkdir()
    (killed / ".in-use").touch()
    assert not stage(originals, scratch).warnings
    assert not list(first.folder.glob(".draft*")) and not (first.folder / "db.nsq").is_symlink()


@pytest.mark.parametrize("pattern", ["*", ".drafts-*"])
def test_a_folder_that_goes_while_it_is_looked_for_is_passed_over(tmp_path, monkeypatch, pattern):
    stays, goes = (tmp_path / pattern.replace("*", name) for name in ("stays", "goes"))
    for folder in (stays, goes):
        folder.mkdir()
        (folder / "file").touch()
    scandir = os.scandir

    def racing(path):
        if Path(path) == goes:
            (goes / "file").unlink()
            goes.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", racing)
    assert folders.matching(tmp_path, f"{pattern}/*") == [stays / "file"]
    assert not goes.exists()


def test_a_disk_that_damages_a_copy_is_named(originals, tmp_path):
    with NodeCopy(originals, tmp_path / "scratch") as copy:
        for piece in pieces_of(copy.begin()):
            copy.fill(piece)
        flip_a_byte(next(copy.folder.glob(".drafts-*/db.nsq")))
        with pytest.raises(ResourceError, match="damages what is written"):
            copy.check()
    assert [path.name for path in copy.folder.iterdir()] == [".in-use"]


def test_a_network_filesystem_gets_time_to_show_a_new_file(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_filesystem", lambda _: "nfs4")
    threading.Timer(0.3, (tmp_path / "late").touch).start()
    assert folders.comes_into_view(tmp_path / "late")
    monkeypatch.setattr(folders, "_SECONDS_OF_CACHING", 0.1)
    assert not folders.comes_into_view(tmp_path / "never")

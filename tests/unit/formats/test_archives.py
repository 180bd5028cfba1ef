import io
import os
import random
import shutil
import tarfile
import zipfile

import pytest
from xopen import xopen

from mpiseq.errors import InputError
from mpiseq.formats.archives import extract, is_archive

CONTENT = random.Random(0).randbytes(3000)


def write_tar(path, *members):
    """Each member is a name with its bytes, or with its type and the target of its link."""
    with xopen(path, "wb", threads=0) as file, tarfile.open(fileobj=file, mode="w|") as tar:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size = len(rest[0])
            tar.addfile(info, io.BytesIO(rest[0]))
    return path


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_a_folder_comes_back_as_it_was_packed(tmp_path, kind):
    (tmp_path / "in/a b/empty").mkdir(parents=True)
    (tmp_path / "in/a b/-x$.fa").write_bytes(CONTENT)
    (tmp_path / "in/tool").touch(0o755)
    os.utime(tmp_path / "in/tool", (1e9, 1e9))
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", kind, tmp_path / "in")
    assert is_archive(archive.name)
    extract(archive, out := tmp_path / "out")
    assert (out / "a b/-x$.fa").read_bytes() == CONTENT
    assert (out / "a b/empty").is_dir()
    assert (out / "tool").stat().st_mode & 0o100 and (out / "tool").stat().st_mtime == 1e9


def test_links_that_stay_inside_are_kept(tmp_path):
    links = [("lib/soft", tarfile.SYMTYPE, "../db/x"), ("./lib/hard", tarfile.LNKTYPE, "./db/x")]
    extract(write_tar(tmp_path / "a.tar.zst", ("./db/x", CONTENT), *links), tmp_path / "out")
    assert [(tmp_path / "out/lib" / name).read_bytes() for name in ("soft", "hard")] == [CONTENT] * 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([("../kept", b"x")], "outside its folder"),
        ([("{folder}/kept", b"x")], "outside its folder"),
        ([("up", tarfile.SYMTYPE, ".."), ("up/kept", b"x")], "different kinds"),
        ([("up", tarfile.SYMTYPE, ".."), ("up/new", tarfile.SYMTYPE, "kept")], "different kinds"),
        ([("x", tarfile.SYMTYPE, "../kept"), ("x", b"x")], "different kinds"),
        ([("x", tarfile.LNKTYPE, "../kept")], "leads outside"),
        ([("x", tarfile.SYMTYPE, "here/.."), ("here", tarfile.SYMTYPE, ".")], "leads outside"),
        ([("x", tarfile.FIFOTYPE, "")], "a device or a pipe"),
    ],
)
def test_nothing_leaves_the_folder(tmp_path, members, message):
    (tmp_path / "kept").write_text("kept")
    members = [(name.format(folder=tmp_path), *rest) for name, *rest in members]
    with pytest.raises(InputError, match=message):
        extract(write_tar(tmp_path / "a.tar", *members), tmp_path / "out")
    assert (tmp_path / "kept").read_text() == "kept"
    assert {path.name for path in tmp_path.iterdir()} <= {"kept", "a.tar", "out"}


def test_nothing_leaves_the_folder_of_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as packed:
        packed.writestr("../x", "x")
    with pytest.raises(InputError, match="outside its folder"):
        extract(tmp_path / "a.zip", tmp_path / "out")


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tar.xz", "a.tar.bz2", "a.tar.zst", "a.zip"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, name):
    archive = tmp_path / name
    if name == "a.zip":
        with zipfile.ZipFile(archive, "w") as packed:
            packed.writestr("x", CONTENT)
    else:
        write_tar(archive, ("x", CONTENT), ("y", CONTENT))
    whole = archive.read_bytes()
    for size in (0, 100, 2000, *((3584, 3600) if name == "a.tar" else (len(whole) - 3,))):
        archive.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short or damaged"):
            extract(archive, tmp_path / str(size))


def test_joined_archives_are_not_taken_for_the_first(tmp_path):
    archive = write_tar(tmp_path / "a.tar.gz", ("x", CONTENT))
    archive.write_bytes(archive.read_bytes() * 2)
    with pytest.raises(InputError, match="goes on after its end"):
        extract(archive, tmp_path / "out")

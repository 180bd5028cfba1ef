"""Locks keep a second holder out, with and without flock."""

import errno
import os

import pytest

from mpiseq.system import locks


@pytest.fixture(params=[None, errno.ENOSYS, 524])
def has_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param:
        monkeypatch.setattr("fcntl.flock", refuse)
        monkeypatch.setattr(locks, "_SECONDS_OF_LEASE", 0.6)
    return not request.param


def test_a_lock_has_one_holder_at_a_time(has_flock, tmp_path):
    path = tmp_path / "file"
    with locks.exclusive(path):
        assert not locks.is_surely_free(path)
        with pytest.raises(locks.Busy), locks.exclusive(path, patience=0.1):
            pass
    assert locks.is_surely_free(path) == has_flock
    with locks.exclusive(path, patience=0):
        pass
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("has_flock", [524], indirect=True)
def test_the_lease_of_a_lost_host_runs_out(has_flock, tmp_path):
    lease = tmp_path / ".file.lease"
    with locks.exclusive(tmp_path / "file"):
        left = lease.read_text()
    assert os.uname().nodename in left
    lease.write_text(left.replace(os.uname().nodename, "lost-host"))
    with locks.exclusive(tmp_path / "file", patience=5):
        assert "lost-host" not in lease.read_text()

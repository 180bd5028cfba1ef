"""Dry runs in this process."""

import shutil

import pytest

from mpiseq.cli import parse_arguments
from tests.helpers.jobs import with_other


@pytest.fixture
def folder(simulated, tmp_path, monkeypatch):
    """The current folder, with reads and a reference that has no index."""
    for name in ("ref.fa", "reads_1.fq.gz", "reads_2.fq.gz"):
        shutil.copyfile(simulated / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture
def dry(folder, capsys):
    def run(words="", reads="-1 reads_1.fq.gz -2 reads_2.fq.gz --sample S"):
        before = sorted(folder.rglob("*"))
        call, further = f"run --dry-run -r ref.fa -o out {reads}".split(), words.split()
        if further[:1] in (["-r"], ["-1"], ["-2"]):
            call, further = with_other(call, *further[:2]), further[2:]
        arguments = parse_arguments([*call, *further])
        assert arguments.main(arguments) == 0
        assert sorted(folder.rglob("*")) == before
        return "".join(capsys.readouterr())

    return run

"""Installing mpiseq into a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import time

from tests.helpers.jobs import ROOT

SOURCES = (".py", ".pyx", ".pxd", ".c", ".h")


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sources_in(folder):
    paths = (path for path in (folder / "mpiseq").rglob("*") if path.suffix in SOURCES)
    return {path.relative_to(folder) for path in paths}


def test_a_wheel_built_from_the_source_archive_runs_the_demo(tmp_path):
    build = [sys.executable, "-m", "build", "--outdir", tmp_path]
    run(*build, "--sdist", "--no-isolation", ROOT, cwd=tmp_path)
    (archive,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    source = tmp_path / archive.name.removesuffix(".tar.gz")
    assert sources_in(source) == sources_in(ROOT)

    # Making the archive has brought Cython's translation of these same sources up to date.
    shutil.copytree(ROOT / "build/cython", source / "build/cython", dirs_exist_ok=True)
    # It must also be newer than Cython's own .pxd files, which the isolated build has yet to install.
    for translation in (source / "build/cython").rglob("_*.c"):
        os.utime(translation, (time.time() + 3600,) * 2)
    run(*build, "--wheel", source, cwd=tmp_path, CFLAGS="-O0")
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python"]
    run(*pip, "install", "--no-compile", f"{wheel}[mpich]", cwd=tmp_path)
    assert run("venv/bin/mpiseq", "demo", cwd=tmp_path).count("precision 1.000") == 2

"""The tests of the C code again, under AddressSanitizer and UBSan."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mpiseq.formats.gzip import _native as inflater
from mpiseq.reference.building import _native as builder
from mpiseq.tools.callers.haplotype import _native as caller
from mpiseq.tools.joint import _native as joiner
from tests.helpers.jobs import ROOT, environment
from tests.helpers.support import require

SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# Cython's output is long and seldom hot, so optimising it costs more than it saves.
COMPILER = """#!/bin/sh
case "$*" in *"-c "*/_*".c "*) level=-O0 ;; *) level=-O1 ;; esac
exec gcc "$@" $level
"""
# Outside programs such as bwa and ivar need no sanitizer. A Python child that lacks it fails at the import.
PYTEST = "import os, sys, pytest; del os.environ['LD_PRELOAD']; sys.exit(pytest.main())"


@pytest.mark.parametrize(
    ("native", "tests"),
    [
        (
            caller,
            [
                "tests/unit/tools/callers/test_pair_hmm.py",
                "tests/unit/tools/callers/test_haplotype_caller.py",
                "tests/unit/tools/callers/test_haplotype_artefacts.py",
                "tests/unit/tools/callers/test_haplotype_clips.py",
                "tests/unit/tools/callers/test_haplotype_mixtures.py",
                "tests/peers/test_haplotype_caller.py",
            ],
        ),
        (builder, ["tests/unit/reference/test_index_building.py", "tests/peers/test_index_building.py"]),
        (inflater, ["tests/unit/formats/test_gzip_spans.py"]),
        (joiner, [f"tests/unit/tools/test_joint_{part}.py" for part in ("alleles", "files", "genotypes")]),
    ],
    ids=["caller", "builder", "inflater", "joiner"],
)
def test_the_native_code_runs_clean(native, tests, tmp_path, data):
    for name in "mpiseq", "tests", "benchmarks":
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in "setup.py", "setup.cfg", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    if (ROOT / "build/cython").exists():  # Cython leaves alone what is newer than its sources.
        shutil.copytree(ROOT / "build/cython", tmp_path / "build/cython")
    module = tmp_path / Path(native.__file__).relative_to(ROOT)
    module.unlink()
    for source in tmp_path.rglob("*.pyx"):
        if source.parent != module.parent:
            source.unlink()

    def run(*command, **variables):
        variables = environment(PYTHONPATH=str(tmp_path), **variables)
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    (tmp_path / "cc").write_text(COMPILER)
    (tmp_path / "cc").chmod(0o755)
    flags = {"CC": str(tmp_path / "cc"), "CFLAGS": SANITIZE, "LDFLAGS": SANITIZE}
    run(sys.executable, "setup.py", "build_ext", "--inplace", **flags)
    assert b"__asan_report_load" in module.read_bytes()
    sanitized = {
        "LD_PRELOAD": run(require("gcc"), "-print-file-name=libasan.so"),
        # Python never frees its own objects, and makes too many for each to get a stack trace.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32",
        "PYTHONMALLOC": "malloc",
    }
    assert run(sys.executable, "-c", f"import {native.__name__} as m; print(m.__file__)", **sanitized) == str(
        module
    )
    run(
        sys.executable,
        "-c",
        PYTEST,
        "--capture=sys",
        "--no-skips",
        "--basetemp=temporary",
        *tests,
        **sanitized,
    )

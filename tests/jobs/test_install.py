"""The ways to install mpiseq, each tried from a new environment outside the checkout."""

import os
import subprocess
import sys

from tests.helpers.jobs import ROOT


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_built_from_the_source_archive_runs_the_demo(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run("venv/bin/pip", "install", f"{wheel}[mpich]", cwd=tmp_path)
    assert run("venv/bin/mpiseq", "demo", cwd=tmp_path).count("precision 1.000") == 2

"""Building an index in a job."""

import pytest

from mpiseq.system.resources import own_cores
from tests.helpers.jobs import ROOT, mpich, mpiseq, reads_of


def test_a_job_builds_on_the_cores_of_all_the_nodes_bound_ranks(small, tmp_path):
    if own_cores() < 2:
        pytest.skip("one core cannot show binding")
    hook = """if True:
        import os, pathlib
        from mpiseq.reference import ensure
        real = ensure.sorted_rows
        def sorted_rows(packed, threads, *more):
            pathlib.Path(__file__).with_name("seen").write_text(f"{threads} on {len(os.sched_getaffinity(0))}")
            return real(packed, threads, *more)
        ensure.sorted_rows = sorted_rows
    """
    (tmp_path / "sitecustomize.py").write_text(hook)
    words = "align", *reads_of(small), "--unsorted", "--index-dir", tmp_path, "-o", tmp_path / "out"
    bound = [*mpich(2), "-bind-to", "hwthread"]
    mpiseq(*words, launcher=bound, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert (tmp_path / "seen").read_text() == "2 on 2"

"""A caller that would give wrong calls stops the job before any work."""

from tests.helpers.jobs import ROOT, error_of, finished_tasks, reads_of


def test_a_bcftools_that_ignores_the_seeding_is_refused_before_aligning(small, tmp_path):
    # Loaded first, bcftools binds htslib's own error model, as it would in a pysam that linked the two.
    (tmp_path / "sitecustomize.py").write_text("import pysam.bcftools\n")
    variables = {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    message = error_of("run", *reads_of(small), "-o", tmp_path / "out", "-n", 2, env=variables)
    assert "cannot seed the sampling" in message
    assert not finished_tasks(tmp_path / "out", "align")

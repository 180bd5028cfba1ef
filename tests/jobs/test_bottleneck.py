"""The report's verdict on real jobs that are held up on purpose, for longer than all the rest takes."""

import os
import shlex
import time

from mpiseq.report import bottleneck
from tests.helpers import jobs


def verdict(out):
    sentence = bottleneck.find(jobs.run_json(out)).sentence
    shown = (out / "report.html").read_text().partition('id="bottleneck"')[2].partition("</section>")[0]
    assert sentence.partition("; ")[2] in shown
    return sentence


def test_a_slow_pipe(small, finished_run, tmp_path):
    finished_run(small)  # It builds the index.
    os.mkfifo(pipe := tmp_path / "reads")
    content, out, start = (small / "reads_1.fq.gz").read_bytes(), tmp_path / "out", time.monotonic()
    with jobs.running("align", "-r", small / "ref.fa", "-1", pipe, "--unsorted", "-o", out) as job:
        with pipe.open("wb") as feed:
            time.sleep(1 + 2 * (time.monotonic() - start))
            feed.write(content)
        assert job.wait(jobs.TIMEOUT) == 0
    assert verdict(out).startswith("Waiting for the input to arrive")


def test_one_slow_task(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a", "b", "c", "d", "slow"):
        (tmp_path / "in" / name).write_text(name)
    wait = f"! grep -q slow || sleep $((2 + 2 * ($(date +%s) - {int(time.time())})))"
    out = tmp_path / "out"
    command = ["map", "-o", out, tmp_path / "in", "--command", shlex.join(["sh", "-c", wait])]
    jobs.mpiseq(*command, "-n", 2, "--threads", 1)
    assert "one slow task" in verdict(out) and "/slow" in verdict(out)
    (out / "report.html").unlink()
    jobs.mpiseq(*command)
    assert "one slow task" in verdict(out)

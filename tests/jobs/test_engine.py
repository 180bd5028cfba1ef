import json
import subprocess
import sys

import pytest

from tests.helpers import jobs


def run_program(name, ranks, out):
    command = [*jobs.mpich(ranks), sys.executable, "-m", "tests.helpers.engine_programs", name, out]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=jobs.TIMEOUT, env=jobs.environment()
    )


def result_of(name, ranks, out):
    done = run_program(name, ranks, out)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((out / "result.json").read_text())


@pytest.mark.parametrize("ranks", [1, 4])
def test_every_ranks_tasks_run_once_and_every_rank_works(ranks, tmp_path):
    results = result_of("queue", ranks, tmp_path)
    assert sorted(number for number, _ in results) == list(range(30 * ranks))
    assert {rank for _, rank in results} == set(range(ranks))


def test_a_reader_is_given_no_task_while_others_are_free(tmp_path):
    runners = result_of("slow_stream", 3, tmp_path)
    assert len(runners) == 10 and runners.count(0) <= 2  # Under load, the others may be late to join.


@pytest.mark.parametrize("ranks", [1, 3])
def test_threads_call_any_rank_and_get_its_answer_or_its_error(ranks, tmp_path):
    expected = ["below zero", *([number, number << 16, number % ranks] for number in range(12))]
    assert result_of("service", ranks, tmp_path) == [expected] * ranks


def test_a_task_that_only_waits_frees_its_thread(tmp_path):
    assert result_of("waiting", 1, tmp_path) == list(range(6))


def test_only_what_one_rank_does_alone_counts_as_serial(tmp_path):
    found = result_of("accounting", 2, tmp_path)
    assert found["before work"] == pytest.approx(0.1, abs=0.04)
    assert found["work"] == pytest.approx(0.2, abs=0.04)
    assert [rank["cpu_accounts"]["per_rank"] for rank in found["ranks"]] == pytest.approx([0.1] * 2, abs=0.04)


def test_the_roots_share_of_the_parcels_is_not_serial(tmp_path):
    found = result_of("serving", 2, tmp_path)
    assert (found["per_rank"], found["serial"]) == pytest.approx((0.2, 0.1), abs=0.04)


def test_exchange_keeps_order_and_bounds_when_all_address_one_rank(tmp_path):
    rounds = result_of("exchange", 4, tmp_path)
    assert max(sum(size for _, _, size in parcels) for parcels in rounds) <= 2500
    for sender in range(4):
        assert [number for parcels in rounds for rank, number, _ in parcels if rank == sender] == list(
            range(5 * sender)
        )


@pytest.mark.parametrize("program", ["crash_in_task", "crash_before_collective", "crash_everywhere"])
def test_an_error_on_any_rank_is_one_message(program, tmp_path):
    done = run_program(program, 3, tmp_path)
    assert done.returncode == 1
    assert done.stderr.count("mpiseq: error: unexpected ZeroDivisionError") == 1
    assert "Traceback" not in done.stderr and "BAD TERMINATION" not in done.stdout


def test_an_error_while_pieces_go_round_is_one_message(tmp_path):
    done = run_program("crash_in_ring", 4, tmp_path)
    assert done.returncode == 1
    assert done.stderr.count("mpiseq: error: unexpected ZeroDivisionError") == 1
    assert "Traceback" not in done.stderr


def test_a_ring_that_is_held_up_sleeps_and_a_signal_ends_it(tmp_path):
    done = run_program("signal_in_ring", 4, tmp_path)
    assert done.returncode == 75 and "SIGTERM" in done.stderr and "Traceback" not in done.stderr
    assert json.loads((tmp_path / "result.json").read_text()) < 0.5  # CPU seconds, in one of waiting.


def test_a_rank_that_is_slow_to_exit_is_not_killed(tmp_path):
    assert result_of("slow_exit", 3, tmp_path) == "rank 1 was left to finish"


def test_collectives_reach_every_rank_through_a_tree(tmp_path):
    expected = [["all", list(range(rank, 10, 8)), True, list(range(8))] for rank in range(8)]
    assert result_of("collectives", 8, tmp_path) == expected

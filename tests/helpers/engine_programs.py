"""Small jobs that test_engine runs on real ranks."""

import atexit
import contextlib
import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from mpiseq.engine import exchange as all_to_all
from mpiseq.engine import world
from mpiseq.engine.options import JobOptions
from mpiseq.engine.ring import Copy, make_copies
from mpiseq.engine.runner import run_job
from mpiseq.engine.service import Service
from mpiseq.engine.tasks import Key, Task
from mpiseq.errors import InputError
from mpiseq.system import accounts


def queue(driver, job):
    def work(payload):
        time.sleep(0.02)
        return payload[0], job.world.rank

    numbers = range(job.world.rank, 30 * job.world.size, job.world.size)
    tasks = (Task(Key("g", "s", str(number)), (number, bytes(1 << 20))) for number in numbers)
    results = []
    driver.run_tasks(tasks, work, lambda outcome: results.append(outcome.result))
    if job.world.is_root:
        (job.out / "result.json").write_text(json.dumps(results))


def slow_stream(driver, job):
    def tasks():
        for number in range(10 if job.world.is_root else 0):
            time.sleep(0.3)
            yield Task(Key("g", "s", str(number)), None)

    job.world.barrier()
    runners = []
    driver.run_tasks(tasks(), lambda _: job.world.rank, lambda outcome: runners.append(outcome.result))
    if job.world.is_root:
        (job.out / "result.json").write_text(json.dumps(runners))


def service(driver, job):
    def answer(number, data):
        if number < 0:
            raise InputError("below zero")
        later = Future()
        threading.Timer(0.01, later.set_result, [[number, len(data), job.world.rank]]).start()
        return later if number % 2 else [number, len(data), job.world.rank]

    def ask(number):
        try:
            return served.call(number % job.world.size, number, bytes(max(0, number) << 16)).result()
        except InputError as error:
            return str(error)

    time.sleep(0.2 * job.world.rank)  # Calls may come before the service is there.
    with contextlib.closing(Service(job.world, answer)) as served:
        answers = job.world.all_gather(list(job.threads.map(ask, range(-1, 12))))
    if job.world.is_root:
        (job.out / "result.json").write_text(json.dumps(answers))


def waiting(driver, job):
    """Each task ends only once the next has run, so on one thread none may keep it."""
    ends = [Future() for _ in range(6)]

    def work(number):
        if number:
            ends[number - 1].set_result(number - 1)
        return ends[number] if number < 5 else number

    results = []
    tasks = [Task(Key("g", "s", str(number)), number) for number in range(6)]
    driver.run_tasks(tasks, work, lambda outcome: results.append(outcome.result), tasks_at_once=1)
    (job.out / "result.json").write_text(json.dumps(results))


def burn(tenths):
    end = time.thread_time() + tenths / 10
    while time.thread_time() < end:
        pass


def accounting(driver, job):
    job.world.barrier()
    job.note_serial_time("start")
    job.on_root(lambda: burn(1))
    with job.metered("work", 1, "tasks"):
        tasks = [Task(Key("g", "s", str(job.world.rank)), 3)]
        driver.run_tasks(tasks, burn, lambda outcome: burn(1))
        with accounts.charged_to(accounts.PER_RANK):
            job.threads.run(lambda: burn(1))
    if job.world.is_root:
        found = {**job.serial_seconds, "ranks": [vars(rank) for rank in job.timings["work"].ranks]}
        (job.out / "result.json").write_text(json.dumps(found))


class SlowToOpen:
    def __reduce__(self):
        return burn, (1,)


def serving(driver, job):
    """Rank 1 sends the root two parcels, as every rank gets them, and one question that only the root answers."""
    world = job.world
    parcels, questions = Service(world, bool), Service(world, bool, account=world.own_account)
    world.barrier()
    with job.metered("work", 1, "tasks"):
        for service in () if world.is_root else (parcels, parcels, questions):
            world.wait(service.call(0, SlowToOpen()))
        world.barrier()
    if world.is_root:
        (job.out / "result.json").write_text(json.dumps(job.timings["work"].ranks[0].cpu_accounts))


def exchange(driver, job):
    rank = job.world.rank
    parcels = (
        {2: [np.array([rank, number], np.uint8), np.zeros(998, np.uint8)]} for number in range(5 * rank)
    )
    rounds = [
        [[*p[:2].tolist(), len(p)] for p in got] for got in all_to_all.exchange(job.world, parcels, 2500)
    ]
    if rank == 2:
        (job.out / "result.json").write_text(json.dumps(rounds))


def _ring(job, before_filling=lambda piece: None):
    """Four ranks make three copies, of which the first two ranks make half each."""
    size, made = 1 << 20, {}

    def fill(piece, receive):
        before_filling(piece)
        made[piece] = memoryview(bytearray(size))
        if receive:
            receive(made[piece])
        else:
            made[piece][:] = bytes([piece]) * size

    make_copies(job.world, job.threads, [[0, 1], [2], [3]], Copy(range(60), fill, made.__getitem__))


def crash_in_ring(driver, job):
    _ring(job, lambda piece: 1 / (job.world.rank != 2 or piece != 30))


def signal_in_ring(driver, job):
    def stall(piece):
        if job.world.rank == 2 and piece == 30:
            start = time.process_time()
            time.sleep(1)
            (job.out / "result.json").write_text(json.dumps(time.process_time() - start))
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait()

    _ring(job, stall)


def collectives(driver, job):
    own = (
        job.world.broadcast(lambda: "all"),
        job.world.deal(lambda: list(range(10))),
        job.world.any(job.world.rank == 6),
    )
    if by_rank := job.world.gather([*own, job.world.all_gather(job.world.rank)]):
        (job.out / "result.json").write_text(json.dumps(by_rank))


def slow_exit(driver, job):
    def linger():
        time.sleep(0.5)
        (job.out / "result.json").write_text(json.dumps("rank 1 was left to finish"))

    if job.world.rank == 1:
        atexit.register(linger)


def crash_in_task(driver, job):
    tasks = (
        Task(Key("g", "s", f"{job.world.rank}.{number}"), (number, bytes(1 << 22))) for number in range(99)
    )
    driver.run_tasks(tasks, lambda payload: 1 / (payload[0] - 5), lambda outcome: None)


def crash_before_collective(driver, job):
    job.world.reduce(np.array([1 // (job.world.rank - 2)]), "SUM")


def crash_everywhere(driver, job):
    return 1 / 0


if __name__ == "__main__":
    world._BRANCHES = 2  # So that a few ranks make a tree.
    run_job(Path(sys.argv[2]), JobOptions(), lambda driver: globals()[sys.argv[1]](driver, driver.job))

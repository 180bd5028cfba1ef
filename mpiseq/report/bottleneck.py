"""What took most of a launch's time, and what would shorten it, from the content of run.json.

A stage's time is first what its CPU time would take on all cores. Of the rest, the cause with the most evidence gets
as much as that evidence covers. What is left stays unexplained, and may win.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from mpiseq.report import units
from mpiseq.system import accounts, traffic

Run = Mapping[str, Any]

_STRAGGLER_FACTOR = 3
_FILES_OF_A_LANE = 2

# What happened, and the remedy.
_SENTENCES = {
    "cores": ("The cores were the limit: computing on {cores} took {share}", "add cores or nodes"),
    "unused cores": (
        "The threads were the limit: computing with {threads} on {cores} took {share}",
        "raise -n or --threads",
    ),
    "oversubscribed": (
        "The cores were oversubscribed: computing with {threads} on only {cores} took {share}",
        "add cores, since more ranks or threads cannot help",
    ),
    "crowded": (
        "Threads that were ready to run waited for a core for {share}, most of all in {stage}",
        "give the job cores that nothing else uses",
    ),
    "input": (
        "Waiting for the input to arrive took {share}",
        "speed up the pipe, server or disk that it comes from, or copy it to a fast disk first",
    ),
    "reader": (
        "Cores waited for {rank} to decompress and hand out the input for {share}",
        "give it as gzip files, which 8 or more ranks read together, or prepare it with mpiseq split",
    ),
    "shared disk": (
        "Waiting for the disk of OUT took {share}, most of all in {stage}, which moved {rate}",
        "put OUT on a faster filesystem",
    ),
    "spilling": (
        "Waiting for data that was spilled to OUT took {share}, most of all in {stage}",
        "raise --memory, or give --scratch a folder on each node's own disk",
    ),
    "scratch": (
        "Waiting for the disk of --scratch took {share}, most of all in {stage}",
        "raise --memory, or choose a faster disk",
    ),
    "network": (
        "Waiting for messages between hosts took {share}, most of all in {stage}, with {rate} on the busiest link",
        "use fewer and larger nodes, or a faster network",
    ),
    "one rank": (
        "Cores waited for work that {rank} did alone for {share}, most of all in {stage}",
        "more cores cannot shorten that, so fewer would cost less",
    ),
    "one thread": (
        "Work that each rank does on one thread took {share}, most of all in {stage}",
        "run more ranks with fewer --threads",
    ),
    "slow task": (
        "Cores waited for one slow task for {share}, most of all for {task}",
        "look at that part of the input, since more cores cannot shorten a task",
    ),
    "few tasks": (
        "Too few tasks left cores idle for {share}, most of all in {stage}, with {tasks} for {threads}",
        "use fewer cores, or give the job more input",
    ),
    "start": (
        "Starting up took {share}",
        "give one job more input, such as several samples, or use fewer ranks",
    ),
    "loading": (
        "Loading the index took {share}",
        "give one job several samples, or keep the index on the nodes with --scratch",
    ),
    "fetching": ("Fetching files took {share}", "keep copies where the nodes can read them"),
    "indexing": (
        "Preparing the reference and its index took {share}",
        "later jobs reuse them, and mpiseq index makes them beforehand",
    ),
    "unknown": (
        "No bottleneck can be named: cores were idle for {share}, most of all in {stage}, for no measured cause",
        "the timeline shows which ranks were idle",
    ),
}


class Bottleneck(NamedTuple):
    cause: str
    share: float
    """Of the launch's wall time."""
    sentence: str


class _Cost(NamedTuple):
    """Wall time that went to a cause."""

    cause: str
    seconds: float
    details: Mapping[str, str] = {}


def find(run: Run) -> Bottleneck | None:
    """None if the launch ran no stage, or if an earlier release measured it."""
    stages = {name: stage for name, stage in run.get("stages", {}).items() if name != "upload"}
    if not stages or "usable_cores" not in run:
        return None
    by_cause: defaultdict[str, list[_Cost]] = defaultdict(list)
    for cost in _costs(run, stages):
        by_cause[cost.cause].append(cost)
    seconds = {cause: sum(cost.seconds for cost in costs) for cause, costs in by_cause.items()}
    cause = max(seconds, key=seconds.__getitem__)
    share = seconds[cause] / sum(seconds.values())
    finding, remedy = _SENTENCES[cause]
    finding = finding.format(
        share=f"{share:.0%} of the time",
        cores=_counted(run["usable_cores"], "core"),
        threads=_counted(run["all_threads"], "thread"),
        **max(by_cause[cause], key=lambda cost: cost.seconds).details,
    )
    return Bottleneck(cause, share, f"{finding}; {remedy}.")


def _costs(run: Run, stages: Mapping[str, Run]) -> Iterator[_Cost]:
    for name, stage in stages.items():
        yield from _Stage(run, name, stage).costs()
    for step, seconds in run["step_seconds"].items():
        yield _Cost("fetching" if step.startswith("fetching") else "indexing", seconds)
    loading = run.get("index_load_seconds") or 0
    yield _Cost("loading", loading)
    preparing = loading + sum(run["step_seconds"].values())
    between = max(0, run["seconds"] - sum(stage["seconds"] for stage in run["stages"].values()) - preparing)
    starting = min(between, max(0, min(stage["start_seconds"] for stage in stages.values()) - preparing))
    yield _Cost("start", run["launch_seconds"] + starting)
    later_steps = ["end", *(f"before {name}" for name in list(stages)[1:])]
    serial = min(between - starting, sum(run["serial_seconds"].get(step, 0) for step in later_steps))
    gaps = {"stage": "the gaps between stages", "rank": "rank 0"}
    yield _Cost("one rank" if run["all_threads"] > 1 else _cause_of_computing(run), serial, gaps)
    yield _Cost("unknown", between - starting - serial, gaps)


def _cause_of_computing(run: Run) -> str:
    if run["all_threads"] > run["usable_cores"]:
        return "oversubscribed"
    return "unused cores" if 2 * run["all_threads"] <= run["usable_cores"] else "cores"


class _Stage:
    def __init__(self, run: Run, name: str, stage: Run) -> None:
        self._run, self._name, self._stage = run, name, stage
        self._ranks: list[Run] = stage["ranks"]
        self._threads: int = run["all_threads"]
        self._seconds: float = max(stage["seconds"], 1e-9)
        busy = sum(rank["busy_seconds"] for rank in self._ranks)
        self._idle: float = max(0, self._seconds - busy / self._threads)
        """The mean time for which a thread had no work."""

    def costs(self) -> Iterator[_Cost]:
        cpu = sum(rank["cpu_seconds"] for rank in self._ranks) - sum(self._account(accounts.POLLING))
        computing = min(self._seconds, cpu / min(self._threads, self._run["usable_cores"]))
        yield _Cost(_cause_of_computing(self._run), computing)
        evidence = [*self._waits(), *self._input(), *self._uneven_work()]
        cause, seconds, details = max(evidence, key=lambda cost: cost.seconds)
        explained, place = min(seconds, self._seconds - computing), {"stage": f"the {self._name} stage"}
        yield _Cost(cause, explained, {**place, **details})
        yield _Cost("unknown", self._seconds - computing - explained, place)

    def _waits(self) -> Iterator[_Cost]:
        def per_thread(*routes: str) -> float:
            return sum(self._waited(*routes)) / self._threads

        hosts = self._run["traffic"].get(self._name, {}).values()
        on_disk = sum(host.get(traffic.OUT_READ, 0) + host.get(traffic.OUT_WRITTEN, 0) for host in hosts)
        links = [host.get(route, 0) for host in hosts for route in (traffic.SENT, traffic.RECEIVED)]
        spilling = per_thread(traffic.SPILL_READ, traffic.SPILL_WRITTEN)
        yield _Cost(
            "shared disk", per_thread(traffic.OUT_READ, traffic.OUT_WRITTEN) - spilling, self._rate(on_disk)
        )
        yield _Cost("spilling", spilling)
        yield _Cost("scratch", per_thread(traffic.SCRATCH_READ, traffic.SCRATCH_WRITTEN))
        yield _Cost("network", fmean(self._waited(traffic.RECEIVED)), self._rate(max(links, default=0)))
        yield _Cost("crowded", sum(rank["queued_seconds"] for rank in self._ranks) / self._threads)

    def _input(self) -> Iterator[_Cost]:
        """A few ranks that read for all hold up all, but only while threads are without work."""
        waits = self._waited(traffic.INPUT_READ)
        yield _Cost("input", sum(waits) / self._threads)
        if _is_left_to_few(waits):
            yield _Cost("input", min(max(waits), self._idle))
        inflating = self._account(accounts.INFLATING)
        by_thread = [self._account(accounts.CUTTING), self._account(accounts.SENDING)]
        if _is_left_to_few(inflating):
            by_thread.append([seconds / _FILES_OF_A_LANE for seconds in inflating])
        if any(inflating):  # Other stages send too, but no input.
            yield from (
                self._of_busiest("reader", by_rank) for by_rank in by_thread if _is_left_to_few(by_rank)
            )

    def _uneven_work(self) -> Iterator[_Cost]:
        if self._threads == 1:
            return
        yield self._of_busiest("one rank", self._account(accounts.SERIAL))
        if self._run["threads"] > 1:
            yield _Cost("one thread", min(fmean(self._account(accounts.PER_RANK)), self._idle))
        times, tasks = self._stage["task_seconds"], self._stage["tasks"]
        if not times:  # Its ranks work in step.
            work = [
                rank["cpu_seconds"] - rank["cpu_accounts"].get(accounts.POLLING, 0) for rank in self._ranks
            ]
            yield self._of_busiest("one rank", [(own - fmean(work)) / self._run["threads"] for own in work])
        elif times["longest"] > _STRAGGLER_FACTOR * times["median"]:
            task = f"{times['longest_task']} in the {self._name} stage, which took {units.duration(times['longest'])}"
            others_idle = self._idle * self._threads / (self._threads - 1)
            yield _Cost("slow task", min(times["longest"] - times["median"], others_idle), {"task": task})
        elif tasks < self._threads:
            unused = times["longest"] * (1 - tasks / self._threads)
            yield _Cost("few tasks", min(unused, self._idle), {"tasks": _counted(tasks, "task")})

    def _of_busiest(self, cause: str, by_rank: list[float]) -> _Cost:
        rank = by_rank.index(max(by_rank))
        return _Cost(cause, min(by_rank[rank], self._idle), {"rank": f"rank {rank}"})

    def _account(self, name: str) -> list[float]:
        return [rank["cpu_accounts"].get(name, 0) for rank in self._ranks]

    def _waited(self, *routes: str) -> list[float]:
        return [sum(rank["wait_seconds"].get(route, 0) for route in routes) for rank in self._ranks]

    def _rate(self, size: int) -> dict[str, str]:
        return {"rate": f"{units.size(size / self._seconds)}/s"}


def _is_left_to_few(by_rank: list[float]) -> bool:
    return len(by_rank) <= 2 or max(by_rank) > 2 * fmean(by_rank)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""A made-up history of launches."""

from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.status import Status
from mpiseq.engine.monitoring.timings import RankTime, StageTime


def launches_of(out, count, ranks):
    (out / "logs").mkdir()
    for number in range(count):
        history = History(out, Status(str(number), [], 0, None, 120, started=1e9), None)
        history.set_ranks([f"node{rank // 64}" for rank in range(ranks)], [2] * ranks)
        for place, name in enumerate(["align", "duplicates", "sort", "call", "gather"]):
            history.begin_stage(name, 1e9 + 100 * place)
            times = [RankTime(100 + 100 * rank / ranks, 0, 1 << 30) for rank in range(ranks)]
            history.end_stage(StageTime(100 * place, 100, 9000, times))
    return history.launches

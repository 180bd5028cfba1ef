"""The geometry of a launch's timeline: a row for each rank, and a block for each stage."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mpiseq.engine.monitoring.history import Launch, Stage, rank_rows
from mpiseq.report.charts import WIDE, Tick, round_values

_MOST_HEIGHT = 256
_TALLEST_ROW = 26
_LABEL_HEIGHT = 15
_LETTER_WIDTH = 7
_TIME_UNITS = ((3 * 3600, 3600, "h"), (180, 60, "min"), (0, 1, "s"))


class Block(NamedTuple):
    stage: Stage
    seconds: float
    busy: float | None
    """Over all ranks. None if the stage was cut short."""
    start: float
    width: float
    busy_path: str

    @property
    def has_room_for_name(self) -> bool:
        return self.width >= _LETTER_WIDTH * len(self.stage.name)


@dataclass(frozen=True)
class Timeline:
    launch: Launch
    height: int
    row_height: int
    blocks: list[Block]
    x_ticks: list[Tick]
    row_ticks: list[Tick]

    @property
    def totals(self) -> list[Block]:
        """One for each stage, over all windows of samples. One that was cut short stands apart."""
        alike: dict[tuple[str, bool], list[Block]] = {}
        for block in self.blocks:
            alike.setdefault((block.stage.name, block.busy is None), []).append(block)
        return list(map(_total, alike.values()))


def _total(blocks: list[Block]) -> Block:
    stages, weights = [block.stage for block in blocks], [block.seconds + 1e-9 for block in blocks]
    shares = [(block.busy or 0, block.stage.least_busy, block.stage.most_busy) for block in blocks]
    busy, least, most = np.average(shares, axis=0, weights=weights).tolist()
    tasks, cpu_seconds = sum(stage.tasks for stage in stages), sum(stage.cpu_seconds for stage in stages)
    stage = replace(stages[-1], tasks=tasks, cpu_seconds=cpu_seconds, least_busy=least, most_busy=most)
    return blocks[0]._replace(stage=stage, seconds=sum(weights), busy=blocks[0].busy and busy)


def lay_out(launch: Launch) -> Timeline:
    rows = rank_rows(launch.ranks)
    row_height = min(_TALLEST_ROW, _MOST_HEIGHT // len(rows))
    per_second = WIDE / max(launch.seconds, 1e-3)

    def block(stage: Stage) -> Block:
        seconds = launch.seconds - stage.start if stage.seconds is None else stage.seconds
        start, width = round(stage.start * per_second, 1), max(1, round(seconds * per_second, 1))
        path = "".join(
            f"M{start} {number * row_height}h{width * share:.1f}v{row_height - 1}H{start}"
            for number, share in enumerate(stage.busy)
        )
        busy = sum(share * len(row) for share, row in zip(stage.busy, rows, strict=False)) / launch.ranks
        return Block(stage, seconds, None if stage.seconds is None else busy, start, width, path)

    unit, unit_name = next(entry[1:] for entry in _TIME_UNITS if launch.seconds >= entry[0])
    times = (time for time in round_values(launch.seconds / unit, 10) if time * unit <= launch.seconds)
    return Timeline(
        launch,
        row_height * len(rows),
        row_height,
        list(map(block, launch.stages)),
        [Tick(round(time * unit * per_second, 1), f"{time:g} {unit_name}") for time in times],
        [
            Tick((number + 0.5) * row_height, f"{rows[number].start:,}")
            for number in range(0, len(rows), -(-_LABEL_HEIGHT // row_height))
        ],
    )

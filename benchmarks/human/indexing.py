"""The time and memory that it takes to index the genome."""

import shutil
from functools import partial
from pathlib import Path

from benchmarks.human import rival
from benchmarks.human.figures import Figures, Notebook, table
from benchmarks.human.genome import Genome
from benchmarks.human.watching import watch
from benchmarks.human.workload import require_made
from benchmarks.measuring import pinned
from benchmarks.runs import MPISEQ


def index(genome: Genome, cores: int, memory: str, with_peer: bool, notebook: Notebook) -> str:
    require_made(genome.reference)
    builds = {f"mpiseq-{cores}-{memory}": partial(_ours, genome, cores, memory)}
    if with_peer:
        rival.require()
        builds[f"minibwa-{cores}"] = partial(build_rival_index, genome, cores)
        builds[f"mpiseq-1-{memory}"] = partial(_ours, genome, 1, memory)
    return table({name: notebook.kept_or_measured(f"index-{name}", build) for name, build in builds.items()})


def rival_prefix(genome: Genome) -> Path:
    return genome.work / "minibwa" / "ref"


def build_rival_index(genome: Genome, cores: int) -> Figures:
    prefix, fresh = rival_prefix(genome), _fresh_folder(genome)
    with pinned(cores):
        figures = watch(rival.index_command(genome.reference, fresh / prefix.name, cores), fresh)
    _keep_if_first(fresh, prefix.parent)
    return figures


def _ours(genome: Genome, cores: int, memory: str) -> Figures:
    fresh, limits = _fresh_folder(genome), ["--threads", str(cores), "--memory", memory]
    with pinned(cores):
        figures = watch([*MPISEQ, "index", genome.reference, "--index-dir", fresh, *limits], fresh)
    _keep_if_first(fresh, Path(f"{genome.reference}.mpiseq"))
    return figures


def _fresh_folder(genome: Genome) -> Path:
    folder = genome.work / "index.partial"
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir()
    return folder


def _keep_if_first(fresh: Path, home: Path) -> None:
    """Jobs then need not build it again."""
    if home.exists():
        shutil.rmtree(fresh)
    else:
        fresh.rename(home)

"""Copying shared files to every node's own disk, with one reading of them for the whole job."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.engine.ring import Copy, make_copies
from mpiseq.errors import ResourceError
from mpiseq.system import checks, folders
from mpiseq.system.node_copies import NodeCopy, Original, node_copy, pieces_of


def stage_on_node(job: Job, files: Sequence[Path]) -> Path:
    """A folder under `--scratch` with a checked copy of each file, by its name, until the job ends.

    Every rank calls this, and one on each node copies. The files are the root's, and their names must differ.
    """
    scratch = job.options.scratch
    if scratch is None:
        raise ValueError("there is no --scratch to copy to")
    originals = job.on_root(lambda: [Original.at(path) for path in files])
    is_only_node = job.node.ranks == job.world.size

    def begin() -> NodeCopy:
        for original in originals:
            if not folders.comes_into_view(original.path):
                raise ResourceError(
                    f"{job.world.host} cannot see {original.path}. Keep it in a folder that all hosts share."
                )
        return job.cleanup.enter_context((node_copy if is_only_node else NodeCopy)(originals, scratch))

    copy = job.threads.run(begin) if job.is_node_leader else None
    if not is_only_node:
        _copy_together(job, originals, copy)
    hosts_by_warning: defaultdict[str, list[str]] = defaultdict(list)
    for host, warnings in zip(job.hosts, job.world.gather(copy.warnings if copy else []), strict=True):
        for warning in warnings:
            hosts_by_warning[warning].append(host)
    for warning, hosts in hosts_by_warning.items():
        job.progress.warn(f"on {checks.name_hosts(hosts)}, {warning}.")
    own = job.world.all_gather(copy.folder if copy else None)[job.node.leader]
    assert own
    return own


def _copy_together(job: Job, originals: Sequence[Original], copy: NodeCopy | None) -> None:
    """The nodes that lack a file form its ring.

    None keeps its turn meanwhile: two jobs could each have it on one node, and wait for it on another.
    """

    def begin(copy: NodeCopy) -> set[Original]:
        with copy.turn():
            return set(copy.begin())

    def finish(copy: NodeCopy) -> None:
        copy.check()
        with copy.turn():
            copy.finish()

    def rings() -> dict[tuple[int, ...], list[Original]]:
        found = defaultdict(list)
        for original in originals:
            found[tuple(rank for rank, lacked in enumerate(lacks) if original in lacked)].append(original)
        return found

    lacks = job.world.gather(job.threads.run(lambda: begin(copy)) if copy else set())
    for leaders, files in job.world.broadcast(rings).items():
        own = Copy(pieces_of(files), copy.fill, copy.view) if copy and job.world.rank in leaders else None
        make_copies(job.world, job.threads, [[leader] for leader in leaders], own)
    if copy:
        job.threads.run(lambda: finish(copy))

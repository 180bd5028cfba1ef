"""The ranks, threads and nodes that a command would get, without starting any. Other hosts count as this one."""

import math
import os
from dataclasses import dataclass

from mpiseq.engine import library
from mpiseq.launch.launchers import Launcher
from mpiseq.planning import model
from mpiseq.system import resources
from mpiseq.system.budget import default_threads, fair_threads


@dataclass(frozen=True)
class Layout:
    ranks: int
    nodes: int
    ranks_per_node: int
    threads: int
    cores_per_node: int

    def cluster(self, rank_memory: int, has_scratch: bool = False) -> model.Cluster:
        """Threads beyond the cores add nothing."""
        ranks = min(self.ranks, self.nodes * self.cores_per_node)
        threads = max(1, min(self.threads, self.cores_per_node // self.ranks_per_node))
        if self.nodes == 1:
            return model.Cluster.one_machine(ranks, threads, rank_memory)
        return model.Cluster(
            ranks * threads, self.nodes, threads, rank_memory=rank_memory, has_scratch=has_scratch
        )


def expected_layout(launcher: Launcher | None, threads: int | None, rank_memory: int | None) -> Layout:
    """Without a launcher, this process stands for a rank."""
    if launcher:
        ranks, nodes = launcher.ranks, len(launcher.hosts) or 1
        per_node = max(launcher.hosts.values(), default=ranks)
    else:
        ranks, per_node = library.launched_size(), library.launched_on_node()
        nodes = math.ceil(ranks / per_node)
    cores = resources.own_cores()
    share = fair_threads(
        resources.usable_cores(), [resources.usable_cores()] * per_node, resources.cpu_quota()
    )
    if launcher and launcher.allocated_cpus:
        cores = min(launcher.allocated_cpus[host] for host in launcher.hosts)
        share = max(1, launcher.cpus_per_rank())
    elif not launcher and len(resources.usable_cores()) * per_node <= (os.cpu_count() or 1):
        share, cores = cores, cores * per_node  # The ranks are bound, each to cores of its own.
    threads = threads or default_threads(share, rank_memory or resources.memory_limit())
    return Layout(ranks, nodes, per_node, threads, cores)

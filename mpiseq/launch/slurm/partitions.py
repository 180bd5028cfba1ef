"""The nodes that Slurm offers, whom it offers them to, and how much of them one job may have."""

import contextlib
import grp
import math
import os
import pwd
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mpiseq.errors import ResourceError, ToolError
from mpiseq.launch import slurm
from mpiseq.launch.slurm import Limits, NodeType

Fields = Mapping[str, str]

_UNUSABLE = re.compile("down|drain|fail|future|inval|unknown")
_CAPS_PER_JOB = ("MaxTRES", "MaxTRESPerNode")
_CAPS_OF_A_QOS = (*_CAPS_PER_JOB, "MaxTRESPU", "GrpTRES")
_SINCE_ACCOUNTS_INHERIT = "23"


@dataclass(frozen=True)
class _Accounting:
    """What the site's database says of this user. Empty if there is none."""

    accounts: Sequence[str]
    """The job's, and those above it whose partitions it shares."""
    qos: str | None
    """As the user named it."""
    associations: Mapping[str, Fields]
    """By partition. That for all others has no name."""
    qualities: Mapping[str, Fields]

    @classmethod
    def look_up(cls, account: str | None, qos: str | None) -> "_Accounting":
        site, associations, qualities, tree = slurm.configuration(), [], [], []
        if site.get("AccountingStorageType", "").endswith("slurmdbd"):
            # Some sites close it to their users.
            with contextlib.suppress(ToolError, ResourceError, KeyError):
                user, cluster = f"user={pwd.getpwuid(os.getuid()).pw_name}", f"cluster={site['ClusterName']}"
                columns = (
                    "DefaultAccount",
                    "Account",
                    "Partition",
                    "DefaultQOS",
                    "QOS",
                    "MaxWall",
                    *_CAPS_PER_JOB,
                )
                associations = _records(["user", "withassoc", "where", user, cluster], columns)
                qualities = _records(["qos"], ("Name", "Flags", "MaxWall", *_CAPS_OF_A_QOS))
                if site["SLURM_VERSION"] >= _SINCE_ACCOUNTS_INHERIT:
                    tree = _records(["association", cluster], ("Account", "ParentName"))
        parents = {row["Account"]: row["ParentName"] for row in tree if row["ParentName"]}
        accounts = [(account or next((row["DefaultAccount"] for row in associations), "")).lower()]
        while parent := parents.pop(accounts[-1], None):
            accounts.append(parent)
        own = {row["Partition"]: row for row in associations if row["Account"] == accounts[0]}
        return cls(accounts, qos, own, {row["Name"]: row for row in qualities})

    def qos_in(self, partition: Fields) -> str | None:
        if self.qos or not (association := self._association(partition)):
            return self.qos
        is_only_one = association["QOS"] and "," not in association["QOS"]
        return association["DefaultQOS"] or (association["QOS"] if is_only_one else "normal")

    def caps_in(self, partition: Fields) -> dict[str, float]:
        """Each is the first that is set: by the partition's QOS, the job's QOS, or the association."""
        of_partition = self.qualities.get(partition.get("QoS", ""), {})
        of_job = self.qualities.get((self.qos_in(partition) or "").lower(), {})
        if "OverPartQOS" in of_job.get("Flags", ""):
            of_partition, of_job = of_job, of_partition
        return _caps(self._association(partition)) | _caps(of_job) | _caps(of_partition)

    def _association(self, partition: Fields) -> Fields:
        return self.associations.get(partition["PartitionName"].lower(), self.associations.get("", {}))


def node_types(account: str | None, qos: str | None, named: Iterable[str] = ()) -> list[NodeType]:
    """Of the working nodes. A hidden partition counts only if it is named."""
    accounting = _Accounting.look_up(account, qos)
    lines = slurm.ask("scontrol", "--all", "--oneliner", "show", "partition").splitlines()
    described = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines)
    partitions = {
        partition["PartitionName"]: partition
        for partition in described
        if partition.get("State") == "UP"
        and (partition["Hidden"] == "NO" or partition["PartitionName"] in named)
    }
    counts: Counter[tuple[str, int, float, bool]] = Counter()
    for row in slurm.table("sinfo", "--all", "--exact", "--format=%R|%T|%c|%m|%D|%G"):
        name, state, cores, mebibytes, count, resources = row
        if name in partitions and not _UNUSABLE.match(state):
            memory = int(mebibytes) << 20 if int(mebibytes) > 1 else math.inf  # RealMemory defaults to 1.
            counts[name, int(cores), memory, "gpu" in resources] += int(count)
    return [
        _under_rules(NodeType(name, cores, memory, math.inf, count, has_gpus), partitions[name], accounting)
        for (name, cores, memory, has_gpus), count in counts.items()
    ]


def _under_rules(kind: NodeType, partition: Fields, accounting: _Accounting) -> NodeType:
    caps = accounting.caps_in(partition)

    def least(*names: str) -> float:
        return min(caps.get(name, math.inf) for name in names)

    def in_all(resource: str) -> float:
        return least(*(f"{cap} {resource}" for cap in ("MaxTRES", "MaxTRESPU", "GrpTRES")))

    # A partition without a limit of its own shows this, and has the cluster's.
    memory_rules = slurm.configuration() if partition.get("MaxMemPerNode") == "UNLIMITED" else partition
    limits = Limits(
        fewest_nodes=max(1, int(partition["MinNodes"])),
        nodes=min(_number(partition["MaxNodes"]), in_all("node")),
        cpus=in_all("cpu"),
    )
    if math.isfinite(kind.memory):
        limits = replace(
            limits,
            memory=in_all("mem"),
            node_memory=min(_number(memory_rules.get("MaxMemPerNode")) * 2**20, least("MaxTRESPerNode mem")),
            cpu_memory=_number(memory_rules.get("MaxMemPerCPU")) * 2**20,
        )
    return replace(
        kind,
        cores=int(min(kind.cores, _number(partition["MaxCPUsPerNode"]), least("MaxTRESPerNode cpu"))),
        time_limit=min(_seconds(partition["MaxTime"]), least("MaxWall")),
        limits=limits,
        is_default=partition["Default"] == "YES",
        closed_by=_closing_rule(partition, accounting),
    )


def _closing_rule(partition: Fields, accounting: _Accounting) -> str | None:
    own_groups = []
    for name in partition["AllowGroups"].split(","):
        with contextlib.suppress(KeyError):
            own_groups += [name] * (grp.getgrnam(name).gr_gid in (os.getgid(), *os.getgroups()))
    members = {"Groups": own_groups, "Accounts": accounting.accounts, "Qos": [accounting.qos_in(partition)]}
    for subject, names in members.items():
        own = {name.lower() for name in names if name}
        allowed, denied = partition.get(f"Allow{subject}", "ALL"), partition.get(f"Deny{subject}", "")
        if allowed != "ALL" and own.isdisjoint(allowed.lower().split(",")):
            return f"Allow{subject}={allowed}"
        if allowed == "ALL" and not own.isdisjoint(denied.lower().split(",")):
            return f"Deny{subject}={denied}"
    return None


def _records(subject: list[str], columns: tuple[str, ...]) -> list[dict[str, str]]:
    rows = slurm.table("sacctmgr", "--parsable2", "show", *subject, f"format={','.join(columns)}")
    return [dict(zip(columns, row, strict=True)) for row in rows if len(row) == len(columns)]


def _caps(record: Fields) -> dict[str, float]:
    """Under names such as `MaxWall` and `MaxTRES cpu`."""
    caps = {"MaxWall": _seconds(record["MaxWall"])} if record.get("MaxWall") else {}
    for cap in _CAPS_OF_A_QOS:
        for resource, amount in re.findall(r"(?:^|,)(cpu|node|mem)=([^,]+)", record.get(cap, "")):
            caps[f"{cap} {resource}"] = slurm.parse_memory(amount) if resource == "mem" else _number(amount)
    return caps


def _number(text: str | None) -> float:
    return int(text) if text and text.isdecimal() else math.inf


def _seconds(text: str) -> float:
    return slurm.parse_time(text) if text[0].isdigit() else math.inf

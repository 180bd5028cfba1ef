"""What a one-node Slurm of one version cannot show."""

import pytest

from mpiseq.launch import slurm
from mpiseq.launch.slurm import partitions

PARTITION = (
    "PartitionName=p AllowGroups=ALL AllowAccounts=faculty AllowQos=ALL Default=NO QoS=N/A Hidden=NO MaxNodes=3 "
    "MaxTime=1-00:00:00 MinNodes=2 MaxCPUsPerNode=UNLIMITED State=UP MaxMemPerNode=UNLIMITED"
)
TABLES = {
    "--exact": "p|idle|16|64000|5|(null)\np|drained|16|64000|2|(null)\np|mixed|16|64000|1|(null)",
    "user": "lab|lab|||normal|||\nlab|lab|p||normal|02:00:00|cpu=20|",
    "qos": "normal|||||node=2,gres/gpu=1|",
    "association": "root|\nfaculty|root\ninstitute|faculty\nlab|institute\nlab|",
}


@pytest.mark.parametrize(("version", "rule"), [("22.05.8", "AllowAccounts=faculty"), ("24.11.5", None)])
def test_a_partition_has_its_own_limits_and_the_clusters_and_opens_to_subaccounts(monkeypatch, version, rule):
    site = {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "ClusterName": "c",
        "MaxMemPerCPU": "2048",
    }
    monkeypatch.setattr(slurm, "configuration", lambda: site | {"SLURM_VERSION": version})
    monkeypatch.setattr(slurm, "ask", lambda *words: next(filter(None, map(TABLES.get, words)), PARTITION))
    (kind,) = partitions.node_types(None, None)
    assert (kind.count, kind.time_limit, kind.closed_by) == (6, 7200, rule)
    assert kind.limits == slurm.Limits(fewest_nodes=2, nodes=2, cpus=20, cpu_memory=2 << 30)

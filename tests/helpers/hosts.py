"""Three hosts in network namespaces."""

import os

import pytest

from benchmarks.hosts import PROGRAMS, namespace_hosts
from tests.helpers.support import require


@pytest.fixture
def hosts(tmp_path_factory):
    if os.geteuid():
        pytest.skip("only root can make network namespaces")
    for program in PROGRAMS:
        require(program)
    with namespace_hosts(tmp_path_factory.mktemp("hosts"), 3) as made:
        yield made

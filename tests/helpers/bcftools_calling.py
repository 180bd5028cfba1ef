"""The bcftools caller, with a scratch folder that it must leave empty."""

import pytest

from mpiseq.tools.callers import CallerOptions, make_caller


@pytest.fixture
def scratch(tmp_path):
    folder = tmp_path / "scratch: it's ##idx## here"
    folder.mkdir()
    return folder


@pytest.fixture
def start_caller(scratch):
    callers = []

    def start(reference, **options):
        callers.append(make_caller(CallerOptions(**options), reference, scratch))
        return callers[-1]

    yield start
    for caller in callers:
        caller.close()
    assert not list(scratch.iterdir())

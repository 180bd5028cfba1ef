import functools
import os
import shutil
from pathlib import Path

import pytest

from mpiseq.simulation import simulate_demo
from tests.helpers.blasting import make_small_set
from tests.helpers.jobs import mpiseq, reads_of


@pytest.fixture(scope="session")
def data():
    """The folder of real reads and other tools' results."""
    folder = os.environ.get("MPISEQ_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MPISEQ_TEST_DATA does not name the test data folder")
    return Path(folder).resolve()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Indexes of read-only references go here, and are shared by the whole session."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # Picard starts sooner.
        yield


@pytest.fixture(scope="session")
def real_set(data, tmp_path_factory):
    """Gives a folder with one of the real sets, in which indexes may be written."""

    @functools.cache
    def copy(name):
        folder = tmp_path_factory.mktemp(name)
        for path in (data / name).iterdir():
            if path.name.startswith("ref."):
                shutil.copyfile(path, folder / path.name)
            else:
                (folder / path.name).symlink_to(path)
        return folder

    return copy


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The folder of the demo's sample: 20,000 pairs on several contigs."""
    return simulate_demo(tmp_path_factory.mktemp("simulated")).reference.parent


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """Gives the OUT of an undisturbed run on one rank, which tests only read."""

    @functools.cache
    def run(folder, *options):
        out = tmp_path_factory.mktemp("out")
        mpiseq("run", *reads_of(folder), "-o", out, *options)
        return out

    return run


@pytest.fixture(scope="session")
def blast_set(data, tmp_path_factory):
    """A folder with the databases `proteins`, `genome` and `profiles`, and the queries `*.faa` and `*.fna`."""
    return make_small_set(data / "blast", tmp_path_factory.mktemp("blast"))

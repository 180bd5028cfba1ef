import math

import pytest

from mpiseq.planning.windows import SampleSize, largest_share, windows

GENOME, AMPLICONS = SampleSize(86e9, 1), SampleSize(2e6, 1)


def lengths(samples, cores):
    found = [samples[window] for window in windows(samples, cores)]
    assert [sample for window in found for sample in window] == samples
    return list(map(len, found))


@pytest.mark.parametrize(("cores", "at_once"), [(1, 1), (96, 1), (354, 2)])
def test_genomes_go_one_by_one_unless_one_lane_cannot_feed_the_cores(cores, at_once):
    assert set(lengths([GENOME] * 100, cores)) == {at_once}
    assert set(lengths([GENOME._replace(lanes=8)] * 100, cores)) == {1}
    assert largest_share([GENOME] * 100, cores) == pytest.approx(at_once / 100)


@pytest.mark.parametrize("cores", [1, 2, 64, 354])
def test_small_samples_give_every_core_several(cores):
    assert min(lengths([AMPLICONS] * 20_000, cores)[:-1]) >= 4 * cores


def test_a_sample_of_unknown_size_ends_its_window():
    samples = [AMPLICONS, SampleSize(math.inf, 1), AMPLICONS]
    assert lengths(samples, 2) == [2, 1] and largest_share(samples, 2) == 1
    assert lengths([], 2) == [] and largest_share([], 2) == 1

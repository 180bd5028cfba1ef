"""People's genotypes, drawn without any reads."""

import numpy as np

from mpiseq.arrays import Bool
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.qc.fingerprints import Fingerprint
from mpiseq.tools.qc.tally import Tally


class Population:
    """A person is two rows of alleles, at evenly spaced and unlinked sites."""

    def __init__(self, seed: int, sites: int, spacing: int = 2000) -> None:
        self.rng = np.random.default_rng(seed)
        self.frequencies, self.places = 0.01 ** self.rng.random(sites), spacing * np.arange(sites)

    def person(self) -> Bool:
        return np.asarray(self.rng.random((2, len(self.places))) < self.frequencies)

    def child(self, *parents: Bool) -> Bool:
        return np.array([np.where(self.rng.random(len(self.places)) < 0.5, *parent) for parent in parents])

    def fingerprint(self, person: Bool, start: int = 0, end: int | None = None) -> Fingerprint:
        known = Intervals.from_places(np.array([start]), np.array([end or self.places[-1] + 1]))
        is_known = known.holds(self.places)
        return Fingerprint.of(known, Tally.of(4 * self.places[is_known], person.sum(axis=0)[is_known]))

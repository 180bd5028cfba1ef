"""What a stage's results rest on, and how that differs from what a checkpoint has stored."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mpiseq.engine.tasks import REVISION_OF
from mpiseq.options import Settings

_LONGEST_VALUES_SHOWN = 60

Stored = Mapping[str, Settings]
"""By stage."""


class Basis(NamedTuple):
    settings: Settings
    """A change in these is refused, or redone with --update."""
    revisions: Settings
    """A change in these is redone."""
    defaults: Settings
    """For those that an earlier release did not have."""
    of_input: Sequence[str] = ()
    """Those settings that a repair of the input may change."""

    @property
    def stored(self) -> Settings:
        return {**self.settings, **self.revisions}


Bases = Mapping[str, Basis]
"""By stage, in running order."""


class Change(NamedTuple):
    stage: str
    name: str
    was: Any
    now: Any

    def __str__(self) -> str:
        return f"{self.name} was {json.dumps(self.was)} and is now {json.dumps(self.now)}"

    @property
    def in_brief(self) -> str:
        """Without digests and long lists."""
        name = self.name.removeprefix("the digest of ").removesuffix("'s digest")
        is_plain = name == self.name and len(json.dumps([self.was, self.now])) <= _LONGEST_VALUES_SHOWN
        return str(self) if is_plain else f"{name.replace(' and ', ' or ')} changed"


def as_read(bases: Bases) -> dict[str, Basis]:
    """As they would come back from the checkpoint."""
    return {stage: Basis(*json.loads(json.dumps(basis))) for stage, basis in bases.items()}


def changes_in(stage: str, stored: Stored, bases: Bases) -> Iterator[Change]:
    basis = bases[stage]
    was, kept = _as_it_was(stage, stored, basis), {name for other in bases.values() for name in other.stored}
    # Of a new stage, only the options are known to have had a value. One that has gone counts if it was on.
    names = [*(basis.settings if stage in stored else basis.defaults)]
    names += [name for name, value in stored.get(stage, {}).items() if value and name not in kept]
    for name in names:
        is_revision = name in basis.revisions or name.startswith(REVISION_OF)
        if not is_revision and was.get(name) != (now := basis.settings.get(name)):
            yield Change(stage, name, was.get(name), now)


def is_revised(stage: str, stored: Stored, basis: Basis) -> bool:
    return stage not in stored or not basis.revisions.items() <= _as_it_was(stage, stored, basis).items()


def _as_it_was(stage: str, stored: Stored, basis: Basis) -> Settings:
    """A setting may have been another stage's, or have been added since."""
    elsewhere = {name: value for settings in stored.values() for name, value in settings.items()}
    return {**dict.fromkeys(basis.revisions, 1), **basis.defaults, **elsewhere, **stored.get(stage, {})}

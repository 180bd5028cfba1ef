"""Noticing sequences of the wrong kind. BLAST would search them for as long as any, and find nothing."""

from collections.abc import Callable

from mpiseq.errors import InputError
from mpiseq.tools.blast.programs import Molecule

_BASES = (b"Aa", b"Cc", b"Gg", b"TtUu")
_UNKNOWN_BASE = b"Nn"
_ONLY_IN_PROTEINS = b"EFILPQefilpq"
_FEWEST_LETTERS_OF_DNA = 50


class Composition:
    """Of one file."""

    def __init__(self) -> None:
        self.letters = 0
        self._counts = dict.fromkeys([*_BASES, _UNKNOWN_BASE, _ONLY_IN_PROTEINS], 0)

    def add(self, letters: bytes) -> None:
        self.letters += len(letters)
        for kind in self._counts:
            rest = letters.translate(None, kind)
            self._counts[kind] += len(letters) - len(rest)
            letters = rest

    def check(self, name: str, wanted: Molecule, need: str, warn: Callable[[str], None]) -> None:
        """Refuses only what cannot be the `wanted` molecule. `need` says who wants it."""
        share = {kind: count / max(1, self.letters) for kind, count in self._counts.items()}
        bases = [share[base] for base in _BASES]
        if wanted == "nucleotide":
            if share[_ONLY_IN_PROTEINS] > 0.1:  # They make up a third of an average protein.
                raise InputError(f"{name} holds protein sequences, and {need}. Choose another --program.")
        elif self.letters >= _FEWEST_LETTERS_OF_DNA and sum(bases) + share[_UNKNOWN_BASE] > 0.95:
            # Silks are nearly all Gly and Ala, but no protein has much of Cys and Thr too, and little else.
            if min(bases) >= 0.1 and sum(bases) > 0.95:
                raise InputError(f"{name} holds nucleotide sequences, and {need}. Choose another --program.")
            warn(f"{name} looks like nucleotide sequences, but is taken for protein, since {need}.")

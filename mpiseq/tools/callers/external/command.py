"""Any caller, given as a command with placeholders."""

import hashlib
import re
from pathlib import Path

from mpiseq.errors import UsageError
from mpiseq.formats.fasta.reference import Reference
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.base import CallRegion
from mpiseq.tools.callers.external.caller import ExternalCaller, Files

_PLACEHOLDER = re.compile(r"\{(bam|reference|bed|vcf|ploidy|sample)\}")
_SHELL_OPERATOR = re.compile(r"\|\|?|&&|;|<|[12&]?>>?(\{vcf\}.*|&[12]|/dev/null)?")


class CommandCaller(ExternalCaller):
    def __init__(self, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        self._words = (*options.command, *options.arguments)
        self._placeholders = {name for word in self._words for name in _PLACEHOLDER.findall(word)}
        for name, meaning in ("bam", "the reads of a region"), ("vcf", "the file to write"):
            if name not in self._placeholders:
                raise UsageError(
                    f"--caller-command lacks {{{name}}}; put it where the program takes {meaning}"
                )
        if operator := next(filter(_SHELL_OPERATOR.fullmatch, self._words), None):
            raise UsageError(
                f"--caller-command has {operator!r}, but no shell runs it. Put the pipeline in a script, and "
                "give that {bam} and {vcf} as arguments."
            )
        super().__init__(self._words[0], options, reference, scratch)

    def check_ploidy(self, ploidy: int) -> None:
        super().check_ploidy(ploidy)
        if ploidy != 2 and "ploidy" not in self._placeholders:
            raise UsageError(f"ploidy {ploidy} cannot reach the caller; put {{ploidy}} in --caller-command")

    def _program_version(self) -> str:
        """There is no common way to ask a program for its version, so its checksum stands in."""
        return f"{self._path.name} {hashlib.sha256(self._path.read_bytes()).hexdigest()[:12]}"

    def _command(self, files: Files, region: CallRegion) -> list[str]:
        values = {
            **files._asdict(),
            "reference": self._reference.fasta.absolute(),
            "ploidy": region.ploidy,
            "sample": region.sample,
        }
        return [_PLACEHOLDER.sub(lambda match: str(values[match[1]]), word) for word in self._words]

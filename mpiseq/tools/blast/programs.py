"""The eight programs of BLAST+, and how to start them."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple

from mpiseq.errors import ResourceError, ToolError
from mpiseq.system.children import child, tool_failure

Molecule = Literal["nucleotide", "protein"]

# Without these, BLAST+ reports its use to NCBI, and asks GenBank about names that it does not know.
_OFFLINE = {"BLAST_USAGE_REPORT": "false", "NCBI_CONFIG__BLAST__DATA_LOADERS": "blastdb"}
_ERROR = re.compile(r"(Error|Critical|Fatal|BLAST [\w/ ]+ error):", re.IGNORECASE)
# BLAST goes on as usual after these: a packaged build's TLS library was updated, or text that is not ASCII was
# stored with a `#` for each such byte.
_HARMLESS = re.compile(r"MBEDTLS version mismatch|^Error: \(803\.7\)")


class Program(NamedTuple):
    name: str
    query: Molecule
    database: Molecule

    @property
    def searches_profiles(self) -> bool:
        return self.name.startswith("rps")

    @property
    def ignores_delim(self) -> bool:
        """That is the `delim=` of -outfmt."""
        return self.searches_profiles or self.name == "psiblast"


class Manual(NamedTuple):
    """What the installed program says of itself."""

    version: str
    columns: list[str]
    highest_mt_mode: int


PROGRAMS = {
    program.name: program
    for program in (
        Program("blastn", "nucleotide", "nucleotide"),
        Program("blastp", "protein", "protein"),
        Program("blastx", "nucleotide", "protein"),
        Program("tblastn", "protein", "nucleotide"),
        Program("tblastx", "nucleotide", "nucleotide"),
        Program("psiblast", "protein", "protein"),
        Program("rpsblast", "protein", "protein"),
        Program("rpstblastn", "nucleotide", "protein"),
    )
}


def executable(tool: str) -> str:
    # Debian calls rpsblast `rpsblast+`, and may give the plain name to legacy BLAST.
    found = shutil.which(f"{tool}+") or shutil.which(tool)
    if not found:
        raise ResourceError(
            f"{tool} is not on the PATH of {os.uname().nodename}. Install BLAST+ (Debian: ncbi-blast+; "
            "Bioconda: blast), or load its module."
        )
    return str(Path(found).absolute())


def run(
    tool: str,
    arguments: Sequence[str],
    output: IO[bytes],
    stdin: IO[bytes] | None = None,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> list[str]:
    """Run a tool in `folder`, and return its warnings. An error that it prints counts, whatever its status."""
    command = [executable(tool), *arguments]
    environment = {**os.environ, **_OFFLINE, **(variables or {})}
    streams = {"stdin": stdin or subprocess.DEVNULL, "stdout": output}
    with tempfile.TemporaryFile() as log:
        with child(command, stderr=log, cwd=folder, env=environment, **streams) as process:
            status = process.wait()
        log.seek(0)
        said = [line.strip() for line in log.read().decode(errors="replace").splitlines()]
        error = next((line for line in said if _ERROR.match(line) and not _HARMLESS.search(line)), None)
        if status or error:
            failure = tool_failure(command, status, log)
            if error and isinstance(failure, ToolError):  # The end of the log may be a usage text.
                raise ToolError(f"{str(failure).splitlines()[0]}\n  {error}")
            raise failure
    return list(filter(None, said))


def ask(tool: str, *arguments: str, folder: Path | None = None) -> str:
    """The short answer of a tool that reads nothing."""
    with tempfile.TemporaryFile() as answer:
        run(tool, arguments, answer, folder=folder)
        answer.seek(0)
        return os.fsdecode(answer.read())


def read_manual(program: str) -> Manual:
    text = ask(program, "-help")
    version = re.search(r"^DESCRIPTION\n.* (\d+\.\d+\.\d+\+?)", text, re.MULTILINE)
    if not version:
        raise ResourceError(f"{executable(program)} does not answer -help as BLAST+ does. Check the PATH.")
    modes = re.search(r"-mt_mode <Integer, \(>=0 and =<(\d)\)>", text)
    return Manual(version[1], ["std", *re.findall(r"(\w+) means ", text)], int(modes[1]) if modes else 0)


def complaint(error: ToolError) -> str:
    """What a tool objected to."""
    command, *said = str(error).splitlines()
    return (" ".join(map(str.strip, said)) or command).rstrip(".")

"""The user's command. Its words are split once, and then filled in, so no file's name is ever parsed."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpiseq.errors import InputError, ResourceError, ToolError, UsageError
from mpiseq.system.children import child, tool_failure
from mpiseq.system.files import sync_file

_PLACEHOLDER = re.compile(r"\{(input|output|shared|threads)\}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"[|&;<>]+")
_SHELLS = ("sh", "ash", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "fish")
_PIPELINE = """sh -c 'gzip -dc "$1" | wc -l' sh {input}"""


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Command":
        try:
            words = tuple(shlex.split(text))
        except ValueError as error:
            raise UsageError(f"--command: {error} in {text!r}.") from None
        if not words:
            raise UsageError("--command is empty. Give a program and its arguments.")
        if operator := _SHELL_OPERATOR.search(_QUOTED.sub("_", text)):
            raise UsageError(
                f"--command has {operator[0]!r}, but no shell runs it. Quote that if it is for the program. "
                f"Put a pipeline in a script, or write it as in: {_PIPELINE}"
            )
        if found := _PLACEHOLDER.search(_shell_code(words).replace("{threads}", "")):
            raise UsageError(
                f"--command has {found[0]} in a shell's code, where a file's name could run as a command. "
                f"Pass it as an argument, as in: {_PIPELINE}"
            )
        return cls(words)

    def uses(self, placeholder: str) -> bool:
        return any(placeholder in _PLACEHOLDER.findall(word) for word in self.words)

    def filled(self, values: Mapping[str, object]) -> list[str]:
        """Placeholders without a value stay."""
        return [
            _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), word) for word in self.words
        ]

    def run(self, source: Path, output: Path, temporary: Path, values: Mapping[str, object]) -> None:
        """Make `output`, durably, in a folder that is empty until then. All paths are absolute."""
        words = self.filled({**values, "input": source, "output": output})
        with (
            open(os.devnull if self.uses("input") else source, "rb") as stdin,
            open(os.devnull if self.uses("output") else output, "wb") as stdout,
            tempfile.TemporaryFile(dir=temporary) as said,
        ):
            streams = {"stdin": stdin, "stdout": said if self.uses("output") else stdout}
            environment = {**os.environ, "TMPDIR": str(temporary)}
            with child(words, output, stderr=said, env=environment, **streams) as process:
                process.wait()
            said.seek(0)
            sys.stderr.buffer.writelines(os.fsencode(source.name) + b": " + _ended(line) for line in said)
            sys.stderr.buffer.flush()
            if status := process.returncode:
                failure = tool_failure(words, status, said)
                # A file that needs too much memory is not tried again, and must not end the others either.
                raise InputError(str(failure)) if isinstance(failure, ResourceError) else failure
        _check_output(words, output)
        with output.open("rb") as file:
            sync_file(file)


def _shell_code(words: Sequence[str]) -> str:
    """What follows `sh -c`, and the like."""
    rest = iter(words)
    if any(Path(word).name in _SHELLS for word in rest) and any(re.fullmatch(r"-\w*c\w*", w) for w in rest):
        return next((word for word in rest if not word.startswith("-")), "")
    return ""


def _ended(line: bytes) -> bytes:
    return line.removesuffix(b"\n") + b"\n"


def _check_output(words: Sequence[str], output: Path) -> None:
    made = sorted(output.parent.iterdir())
    if not made:
        raise ToolError(f"`{shlex.join(words)}` ended well, but did not write {{output}}.")
    if made != [output] or output.is_symlink() or not output.is_file():
        names = ", ".join(path.name + "/" * path.is_dir() for path in made[:5])
        raise InputError(
            f"`{shlex.join(words)}` made {names}, but only one plain file, {{output}}, can be kept. "
            "Run it from a script that packs what you need into that file."
        )

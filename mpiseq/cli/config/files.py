"""Finding and reading the files that hold options."""

import difflib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mpiseq.cli.config.keys import ONLY_FLAGS, FloatText, Key
from mpiseq.errors import HostError, InputError, UsageError
from mpiseq.storage.urls import redact
from mpiseq.system import launch

SITE_VARIABLE = "MPISEQ_SITE_CONFIG"
_SITE_FILE = Path("/etc/mpiseq/config.toml")
_NEVER_BY_DEFAULT = {"restart": "every call would discard the work before it"}


class Commands(NamedTuple):
    names: Sequence[str]
    keys_of: Callable[[str], Mapping[str, Key]]
    """Slow, as it imports the command."""

    def keys(self, first: str) -> Iterator[str]:
        """Of all of them, importing no more than are asked for."""
        for name in sorted(self.names, key=lambda name: (name != first, name != "run")):
            yield from (key for key in self.keys_of(name) if key not in ONLY_FLAGS)


@dataclass(frozen=True)
class Table:
    """The top of a file, or what it has for one command."""

    file: Path
    command: str | None
    values: Mapping[str, Any]
    is_default: bool

    def error(self, key: str, problem: str) -> UsageError:
        table = f" in [{self.command}]" if self.command else ""
        return UsageError(f"{self.file}, {redact(key)}{table}: {redact(problem)}")


def default_files() -> Iterator[Path]:
    """The site's, and then the user's."""
    if site := os.environ.get(SITE_VARIABLE):
        yield Path(site).absolute()
    elif site is None and os.access(_SITE_FILE, os.F_OK):
        yield _SITE_FILE
    # Unlike Path.home, this does not fail for a container's nameless user.
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    if os.access(users := Path(folder, "mpiseq", "config.toml"), os.F_OK):
        yield users.absolute()


def named_file(text: str) -> Path:
    if "://" in text:
        raise UsageError(f"--config takes a file, not {redact(text)}. Download it first.")
    return launch.reachable_path(Path(text)).absolute()


def read_tables(file: Path, command: str, commands: Commands, is_default: bool) -> list[Table]:
    """Those for the command, the weaker first. The keys of all are checked."""
    content = _read_toml(file)
    own = {name: values for name, values in content.items() if isinstance(values, dict)}
    top = {name: value for name, value in content.items() if name not in own}
    for name in own:
        if name not in commands.names:
            hint = suggestion(name, commands.names) or f"Name one of: {', '.join(commands.names)}."
            raise UsageError(f"{file}: the table [{redact(name)}] is not a command. {hint}")
    tables = [_table(file, name, values, is_default) for name, values in [(None, top), *own.items()]]
    for table in tables:
        for key in table.values:
            _check_key(table, key, command, commands)
    return [table for table in tables if table.command in (None, command)]


def as_key(text: str) -> str:
    return text.replace("_", "-")


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower().lstrip("-"), set(known), n=1)
    return f"Did you mean {close[0]}?" if close else ""


def _read_toml(file: Path) -> dict[str, Any]:
    # Most calls have no file, and start sooner without these.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    from mpiseq.formats.text import read_lines

    launch.keep_if_piped(file)  # `submit` reads it for itself, and for its job.
    if not os.access(file, os.F_OK):
        raise HostError(f"there is no file {file} on {os.uname().nodename}. Check its path.")
    try:
        return tomllib.loads("".join(read_lines(file)), parse_float=FloatText)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file} is not valid TOML: {redact(str(error))}. Give each key once, with plain spaces, and "
            'text in straight quotes, as in memory = "4G".'
        ) from None


def _table(file: Path, command: str | None, values: Mapping[str, Any], is_default: bool) -> Table:
    table = Table(file, command, {as_key(key): value for key, value in values.items()}, is_default)
    for key in values:
        if key != as_key(key) and as_key(key) in values:
            raise table.error(key, f"this is the same key as {as_key(key)}. Keep one.")
    return table


def _check_key(table: Table, key: str, command: str, commands: Commands) -> None:
    if key in ONLY_FLAGS:
        raise table.error(key, f"no file can hold this. Give --{key} on the command line.")
    if table.is_default and key in _NEVER_BY_DEFAULT and table.values[key] is not False:
        raise table.error(
            key, f"as a default, {_NEVER_BY_DEFAULT[key]}. Remove it, and give --{key} where needed."
        )
    scope = commands._replace(names=[table.command]) if table.command else commands
    if key not in scope.keys(command):
        hint = suggestion(key, scope.keys(command)) or f"See `mpiseq {table.command or command} --help`."
        raise table.error(key, f"{table.command or 'mpiseq'} has no such option. {hint}")

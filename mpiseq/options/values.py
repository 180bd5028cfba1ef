"""Parsers for the values of options."""

import argparse
import inspect
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mpiseq.errors import UsageError
from mpiseq.storage.urls import Location, Url, parse_location
from mpiseq.system.launch import reachable_path

T = TypeVar("T")

_PREFIXES = " KMGT"


def at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"expected a whole number from {lowest}, not {text!r}")
        return int(text)

    return whole_number


def bases(text: str) -> int:
    """A count such as 2000, 2k, 2kb or 1.5M."""
    return _scaled(text, 1000, "BP?", "a number of bases such as 50000 or 4M")


def fraction(text: str) -> float:
    if not re.fullmatch(r"0?\.[0-9]+|[1-9](\.[0-9]+)?[eE]-0*[1-9]", text) or float(text) < 1e-9:
        raise argparse.ArgumentTypeError(
            f"expected a number between 0 and 1, such as 0.01 for 1%, not {text!r}"
        )
    return float(text)


def seconds(text: str) -> float:
    """A time such as 90, 90s, 15m or 2h."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smh]?)", text.lower())
    if not parts or not float(parts[1]):
        raise argparse.ArgumentTypeError(f"expected a time such as 90, 15m or 2h, not {text!r}")
    return float(parts[1]) * {"m": 60, "h": 3600}.get(parts[2], 1)


def memory_size(text: str) -> int:
    """Bytes, from such as 512M, 4G or 4GiB."""
    size = _scaled(text, 1024, "I?B", "a size such as 512M or 4G")
    if size < 1 << 20:
        raise argparse.ArgumentTypeError(f"{text} is {size} bytes; give a unit, as in 512M or 4G")
    return size


def words(text: str) -> tuple[str, ...]:
    """Split as a shell would, although none ever sees them."""
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error} in {text!r}") from None


def quality_bins(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and 6 <= int(part) <= 93 for part in parts):
        raise argparse.ArgumentTypeError(f"expected qualities from 6 to 93 such as 10,20,30, not {text!r}")
    return tuple(sorted(set(map(int, parts))))


def location(text: str) -> Location:
    """A path or a URL."""
    try:
        return parse_location(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def input_path(text: str) -> Location:
    """A file, a pipe or a URL."""
    found = location(text)
    return reachable_path(found) if isinstance(found, Path) else found


def small_input(text: str) -> Location:
    """The same, for what may be read more than once. A pipe's content is kept for that."""
    return input_path(text)


def small_file(text: str) -> Path:
    """The same, but no URL."""
    return reachable_path(Path(text))


OF_SMALL_INPUTS = (small_input, small_file)
OF_INPUTS = (location, input_path, *OF_SMALL_INPUTS)


def destination(text: str) -> Location:
    """A folder, or a URL that can be written to."""
    found = location(text)
    if isinstance(found, Url) and found.is_web:
        raise argparse.ArgumentTypeError(f"cannot write to {found}; give a folder, s3:// or gs://")
    return found


def local_folder(text: str) -> Path:
    found = location(text)
    if isinstance(found, Url):
        raise argparse.ArgumentTypeError(f"expected a folder, not {found}; only --results writes to a URL")
    return found


def input_folder(text: str) -> Path:
    found = location(text)
    if isinstance(found, Url):
        raise argparse.ArgumentTypeError(f"expected a folder, not {found}; list files at URLs in a sheet")
    return found


def from_arguments(options: Callable[..., T], arguments: argparse.Namespace) -> T:
    """Build a class whose parameters are named like the command's options."""
    return options(**{name: getattr(arguments, name) for name in inspect.signature(options).parameters})


def _scaled(text: str, base: int, unit: str, expected: str) -> int:
    parts = re.fullmatch(rf"(\d+(?:\.\d+)?) ?([{_PREFIXES.strip()}]?)(?:{unit})?", text.upper())
    value = int(float(parts[1]) * base ** _PREFIXES.index(parts[2] or " ")) if parts else 0
    if not 0 < value < 1 << 60:
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")
    return value

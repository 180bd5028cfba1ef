"""PED files: who is whose child."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import InputError
from mpiseq.formats.bed_cells import delimiter_of, split_cells
from mpiseq.formats.text import read_lines

UNKNOWN, MALE, FEMALE = 0, 1, 2

_COLUMNS = "family, person, father, mother and sex"
_NOTE = re.compile(r'\s*"?(#|sep=)')
_NOBODY = ("0", "", ".", "-9", "na")
_SEXES = {
    **dict.fromkeys(("1", "m", "male", "xy"), MALE),
    **dict.fromkeys(("2", "f", "female", "xx"), FEMALE),
    **dict.fromkeys((*_NOBODY, "u", "unknown", "other"), UNKNOWN),
}


class Person(NamedTuple):
    family: str
    name: str
    father: str | None
    mother: str | None
    sex: int
    line: int


def read_pedigree(path: Path) -> list[Person]:
    """A name stands for a sample, so it may not recur in another family."""
    people: dict[str, Person] = {}
    for person in _rows(path):
        if (other := people.setdefault(person.name, person))[:-1] != person[:-1]:
            raise _error(
                path, person.line, f"{person.name} is on line {other.line} too. Give each person one line"
            )
    if not people:
        raise InputError(f"{path} lists nobody. A PED file has a line for each person, with {_COLUMNS}.")
    for person in people.values():
        if person.name in (person.father, person.mother):
            raise _error(path, person.line, f"{person.name} is their own parent. The columns are {_COLUMNS}")
        if person.father and person.father == person.mother:
            raise _error(
                path, person.line, f"{person.father} is both father and mother, which is not supported"
            )
        for role, name, wrong_sex in ("father", person.father, FEMALE), ("mother", person.mother, MALE):
            if name in people and people[name].sex == wrong_sex:
                raise _error(
                    path,
                    person.line,
                    f"the {role} {name} has the other sex on line {people[name].line}. Correct one",
                )
    return list(people.values())


def _cells(path: Path) -> dict[int, list[str]]:
    """By line. Spaces part columns as tabs do, unless the tabs alone make a table."""
    lines = {
        n: line
        for n, line in enumerate(read_lines(path), 1)
        if line.strip(" \t\n,;") and not _NOTE.match(line)
    }
    tab_counts = {line.strip().count("\t") for line in lines.values()}
    if len(tab_counts) > 1 or min(tab_counts, default=0) < 4:
        lines = {number: line.replace("\t", " ") for number, line in lines.items()}
    return {number: split_cells(line, delimiter_of(line, ())) for number, line in lines.items()}


def _rows(path: Path) -> Iterator[Person]:
    for row, (number, cells) in enumerate(_cells(path).items()):
        if len(cells) < 5 or not cells[1]:
            raise _error(path, number, f"a line needs {_COLUMNS}, with 0 for what is unknown")
        family, name, father, mother, sex = cells[:5]
        if not row and sex.lower() in ("sex", "gender"):
            continue
        if (known_sex := _SEXES.get(sex.lower().removesuffix(".0"))) is None:
            raise _error(
                path, number, f"the sex is {sex!r}. Write 1 for male, 2 for female or 0 in the fifth column"
            )
        father_name, mother_name = (None if cell.lower() in _NOBODY else cell for cell in (father, mother))
        yield Person(family, name, father_name, mother_name, known_sex, number)


def _error(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}.")

"""PED files: who is whose child."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import InputError
from mpiseq.formats.bed_cells import delimiter_of, split_cells
from mpiseq.formats.text import read_lines

UNKNOWN, MALE, FEMALE = 0, 1, 2

_COLUMNS = "family, person, father, mother and sex"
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


def _rows(path: Path) -> Iterator[Person]:
    is_first = True
    for number, line in enumerate(read_lines(path), 1):
        cells = split_cells(line, delimiter_of(line, ())) if line.strip() else []
        if len(cells) < 5 <= len(line.split()):  # Both tabs and spaces part its columns.
            cells = line.split()
        if not any(cells) or cells[0].startswith(("#", "sep=")):
            continue
        if len(cells) < 5 or not cells[1]:
            raise _error(path, number, f"a line needs {_COLUMNS}, with 0 for what is unknown")
        family, name, father, mother, sex = cells[:5]
        is_heading, is_first = is_first and sex.lower() in ("sex", "gender"), False
        if is_heading:
            continue
        if (known_sex := _SEXES.get(sex.lower().removesuffix(".0"))) is None:
            raise _error(
                path, number, f"the sex is {sex!r}. Write 1 for male, 2 for female or 0 in the fifth column"
            )
        father_name, mother_name = (None if cell.lower() in _NOBODY else cell for cell in (father, mother))
        yield Person(family, name, father_name, mother_name, known_sex, number)


def _error(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}.")

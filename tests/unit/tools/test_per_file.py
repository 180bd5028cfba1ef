"""The command of `mpiseq map`."""

import random
import shlex

import pytest

from mpiseq.errors import UsageError
from mpiseq.tools.per_file.command import Command


def test_any_quoted_word_and_any_value_reach_the_program_whole():
    rng = random.Random(1)
    pieces = [*" '\"\\|&;<>$*#\n{}a", "{output}", "\\g<0>"]
    for _ in range(2000):
        word, value = ("".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(2))
        command = Command.parse(f"tool {shlex.quote(word)} --in={{input}}")
        assert command.filled({"input": value}) == ["tool", word, f"--in={value}"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "is empty"),
        ("cat 'a", "No closing quotation"),
        ("cat {input}|wc", r"'\|', but no shell"),
        ("cat {input} >{output}", "'>', but no shell"),
        ("sh -c 'cat {input}'", "in a shell's code"),
        ("env A=1 /bin/bash -o pipefail -ec 'cat >\"{output}\"'", "in a shell's code"),
    ],
)
def test_a_command_that_expects_a_shell_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        Command.parse(text)

"""Calls that are refused as they are read."""

import argparse

import pytest

from mpiseq.cli import build_parser, parse_arguments
from mpiseq.errors import UsageError


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--memory 256", "give a unit"),
        ("--threads 0", "--threads"),
        ("--chunk-bases many", "number of bases"),
        ("--sample a/b", "without a slash"),
        ("--interleaved", "not allowed with"),
        ("-1 3.fq", "-1 is given 2 times, but -2 1 time"),
        ("-1 1.fq -2 4.fq", "1.fq is given for two lanes"),
        ("-1 3.fq -2 4.fq --read-group ID:a", "one --read-group for each -1"),
        ("-1 3.fq -2 4.fq --read-group ID:a --read-group ID:a", "the same ID"),
        ("--sample A -1 3.fq -2 4.fq --sample B", "names both A and B"),
    ],
)
def test_wrong_calls(options, expected):
    with pytest.raises(UsageError, match=expected):
        parse_arguments(f"run -r ref.fa -1 1.fq -2 2.fq -o out {options}".split())


def options_that_take_paths():
    (commands,) = (
        one.choices for one in build_parser()._actions if isinstance(one, argparse._SubParsersAction)
    )
    outputs = ("out", "results", "scratch", "index_dir")
    return [
        pytest.param(parser, action, id=f"{name} {action.option_strings[-1]}")
        for name, parser in commands.items()
        for action in parser._actions
        if action.option_strings and action.dest not in outputs and takes_paths(action)
    ]


def takes_paths(action):
    try:
        return hasattr(action.type("folder/file"), "name")
    except (TypeError, ValueError, argparse.ArgumentTypeError):
        return False


@pytest.mark.parametrize(("parser", "action"), options_that_take_paths())
def test_no_option_drops_an_input(parser, action):
    namespace = argparse.Namespace(**{action.dest: action.default})
    try:
        for name in ("first", "second"):
            value = action.type(name)
            action(parser, namespace, [value] if action.nargs else value, "--flag")
    except UsageError as error:
        assert "given twice" in str(error)
    else:
        assert list(map(str, getattr(namespace, action.dest))) == ["first", "second"]

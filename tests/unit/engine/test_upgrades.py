"""What a checkpoint makes of changed settings and revisions, and what it keeps of a finished group."""

from types import SimpleNamespace

import pytest

from mpiseq.engine.checkpoint import FILE_NAME, Basis, Checkpoint, Ledger
from mpiseq.engine.driver import bases_of
from mpiseq.engine.stage import QueuedStage
from mpiseq.engine.tasks import FINISHED, REVISION_OF, Key
from mpiseq.errors import UsageError
from mpiseq.options import Chosen

BLOB = {"file": "f", "offset": 0, "size": 1, "crc32": 0}


def bases(revised=None, **settings):
    return {
        stage: Basis(settings.get(stage, {}), {REVISION_OF + stage: 1 + (stage == revised)}, {})
        for stage in ("first", "second", "third", FINISHED[0])
    }


@pytest.fixture
def checkpoint(tmp_path):
    """The first three stages have a result each."""
    checkpoint = Checkpoint(tmp_path)
    checkpoint.agree("S", bases(second={"-b": 1}))
    for stage in "first", "second", "third":
        checkpoint.record(Key("S", stage, "x"), {"data": BLOB})
    return checkpoint


def stages_left(checkpoint):
    assert Ledger(checkpoint.path).items() == checkpoint.items()
    return [key.stage for key, _ in checkpoint.items()]


def test_a_revision_redoes_its_stage_and_those_after(checkpoint):
    assert checkpoint.agree("S", bases("second", second={"-b": 1})) == "second"
    assert stages_left(checkpoint) == ["first"]


def test_a_refused_call_discards_nothing_for_a_revision(checkpoint):
    with pytest.raises(UsageError, match="-b was 1 and is now 2"):
        checkpoint.agree("S", bases("first", second={"-b": 2}))
    assert stages_left(checkpoint) == ["first", "second", "third"]


def test_a_new_option_had_its_default_and_a_moved_one_its_value(checkpoint):
    def with_option(value):
        return bases() | {"first": Basis({"-new": value, "-b": 1}, {}, {"-new": 5, "-b": 0})}

    with pytest.raises(UsageError, match="-new was 5 and is now 6"):
        checkpoint.agree("S", with_option(6))
    assert checkpoint.agree("S", with_option(5)) is None
    assert len(stages_left(checkpoint)) == 3


def test_an_option_that_was_on_may_not_just_go(checkpoint):
    with pytest.raises(UsageError, match="-b was 1 and is now null"):
        checkpoint.agree("S", bases())


def test_work_whose_settings_were_lost_is_redone(checkpoint, tmp_path):
    checkpoint.close()
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes().replace(b'"-b":1', b'"-b":7'))
    again = Checkpoint(tmp_path)
    again.agree("S", bases(second={"-b": 2}))
    assert stages_left(again) == ["first"]


def test_a_finished_group_leaves_memory_and_survives_a_revision(checkpoint):
    checkpoint.record(Key("S", *FINISHED), {"outputs": {}})
    assert checkpoint.agree("S", bases("first", second={"-b": 1})) is None
    assert stages_left(checkpoint) == [FINISHED[0]]
    assert checkpoint.results("S", "second") == {"x": {"data": BLOB}}
    assert checkpoint.task_counts() == dict.fromkeys(bases(), 1)

    checkpoint.forget("S")
    for ledger in checkpoint, Ledger(checkpoint.path):
        assert not ledger.results("S", "second") and not ledger.task_counts()

    checkpoint.record(Key("S", "second", "y"), {"data": BLOB})
    checkpoint.record(Key("S", *FINISHED), {"outputs": {}})
    for ledger in checkpoint, Ledger(checkpoint.path):
        assert list(ledger.results("S", "second")) == ["y"]


def test_a_group_that_finishes_after_a_restart_can_be_read_again(checkpoint):
    checkpoint.clear()
    checkpoint.record(Key("S", "first", "x"), {"data": BLOB})
    checkpoint.record(Key("S", *FINISHED), {"outputs": {}})
    assert checkpoint.results("S", "first") == {"x": {"data": BLOB}}


class WithNewFact(QueuedStage):
    name, plan, run = "third", None, None

    def new_facts(self, group):
        return {"the sex": self.pipeline.sex}


def test_a_new_fact_is_taken_as_unchanged_once_and_compared_from_then_on(checkpoint):
    def agree(sex):
        stage = WithNewFact(SimpleNamespace(job=None, chosen=Chosen([]), sex=sex))
        return checkpoint.agree("S", bases(second={"-b": 1}) | bases_of([stage])("S", {}))

    assert agree("XY") is None and stages_left(checkpoint) == ["first", "second", "third"]
    with pytest.raises(UsageError, match='the sex was "XY"'):
        agree("XX")

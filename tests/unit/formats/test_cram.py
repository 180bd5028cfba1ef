import pytest

from mpiseq.errors import DamageError
from mpiseq.formats.cram import cram_index


@pytest.fixture(autouse=True)
def no_reference_server(monkeypatch, tmp_path):
    monkeypatch.setenv("REF_PATH", str(tmp_path))


def test_a_foreign_piece_index_is_refused():
    with pytest.raises(DamageError):
        cram_index(0, [bytes(16)])

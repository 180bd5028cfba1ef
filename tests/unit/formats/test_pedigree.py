import pytest

from mpiseq.errors import InputError
from mpiseq.formats.pedigree import read_pedigree

CLEAN = "F\tdad\t0\t0\t1\t0\nF\tkid\tdad\tmum\t2\t2\n"


def read(folder, text, encoding="utf-8"):
    (folder / "family.ped").write_bytes(text.encode(encoding))
    return [person[:-1] for person in read_pedigree(folder / "family.ped")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\t", "  "), "utf-8-sig"),
        (CLEAN.replace("\t", " ", 3).replace("dad\tmum", "dad mum"), "utf-8"),
        ("# A family\n\n" + CLEAN.replace("\t", ",") + ",,,,,", "utf-8"),
        ("FID;IID;PAT;MAT;SEX\nF;dad;;NA;male\nF;kid;dad;mum;F", "utf-8"),
        (CLEAN * 2, "utf-8"),
    ],
)
def test_as_people_save_it(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [("F", "dad", None, None, 1), ("F", "kid", "dad", "mum", 2)]


def test_a_name_may_have_spaces_between_tabs(tmp_path):
    assert read(tmp_path, "F 1\tthe kid\this dad\t0\t1\n") == [("F 1", "the kid", "his dad", None, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists nobody"),
        ("kid dad mum\n", "line 1: a line needs family, person"),
        ("F kid dad mum boy\n", "the sex is 'boy'"),
        (CLEAN + "G kid 0 0 2\n", "line 3: kid is on line 2 too"),
        ("F kid kid mum 1\n", "kid is their own parent"),
        ("F kid dad dad 1\n", "dad is both father and mother"),
        ("F mum 0 0 2\nF kid mum dad 1\n", "line 2: the father mum has the other sex on line 1"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)

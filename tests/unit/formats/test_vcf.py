import pysam

from mpiseq.formats import vcf
from mpiseq.formats.vcf import Variant, normalise
from tests.helpers.calling import write_reference

DETAILS = (b"30", b".", b".", b"GT", b"0/1")
GENOTYPE = vcf.Field("FORMAT", "GT", "1", "String", "Genotype")


def test_the_shift_stops_at_its_bound_and_at_the_start_of_the_contig(tmp_path):
    reference = write_reference(tmp_path, {"c": "A" * 50})
    deletion = Variant(0, 30, (b"AAA", b"AA"), DETAILS)
    assert normalise(deletion, reference, 10)[1:3] == (20, (b"AA", b"A"))
    assert normalise(deletion, reference, 100)[1:3] == (0, (b"AA", b"A"))


def test_names_reach_a_reader_of_the_header_unchanged(tmp_path):
    reference = write_reference(tmp_path, {"HLA-A*01:01": "ACGT", "1": "AC"})
    contigs = [reference.contigs[0]._replace(md5="0" * 32), reference.contigs[1]]
    (tmp_path / "a.vcf").write_bytes(vcf.header("test", contigs, [GENOTYPE], 'Zoë {0} "%s", b'))
    with pysam.VariantFile(tmp_path / "a.vcf") as file:
        assert list(file.header.samples) == ['Zoë {0} "%s", b']
        assert [(c.name, c.length) for c in file.header.contigs.values()] == [("HLA-A*01:01", 4), ("1", 2)]

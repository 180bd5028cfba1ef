"""Reading alignments in ranges."""

from mpiseq.errors import InputError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Contig
from mpiseq.tools.ingesting.alignment_ranges import range_reader
from mpiseq.tools.ingesting.alignments import inspect_alignments

CONTIGS = [Contig("chr1", 1000, "a" * 32), Contig("chr2", 500, "b" * 32), Contig("chr3", 200, "c" * 32)]


def read_all(path, range_bytes=1 << 20, contigs=CONTIGS, fasta=None):
    """The records as the stage would read them, and the number of readings that it takes."""
    source = inspect_alignments(path, contigs, None)
    reader = range_reader(source, fasta, path.parent)

    def attempt(part):
        try:
            return reader.read(part)
        except InputError:
            if source.is_cram or part.first_record is not None:
                raise
            return Records.concatenate([]), None

    parts, readings = reader.survey(range_bytes)[0], 0
    while parts is not None:
        results = [attempt(part) for part in parts]
        parts = reader.correct(parts, [extent for _, extent in results])
        readings += 1
        assert readings <= 2
    return Records.concatenate([records for records, _ in results]), readings

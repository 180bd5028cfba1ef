"""SAM may write a base that matches the reference as `=`. Callers and recalibration need the base itself."""

import numpy as np

from mpiseq.formats.bam.records import Records
from mpiseq.formats.fasta.reference import Reference
from mpiseq.tools.ingesting import _matches
from mpiseq.tools.reference_stretches import fetch_codes, neighbours


def spell_out_matches(records: Records, reference: Reference) -> None:
    """In place, on records that have the reference's contig numbers."""
    chosen = np.flatnonzero(_matches.find(records.data, records.offsets))
    if not len(chosen):
        return
    for run, stretch in neighbours(records.spans(), chosen[np.argsort(records.sort_keys()[chosen])]):
        codes = b""
        if stretch.contig >= 0:
            end = min(stretch.end, reference.contigs[stretch.contig].length)
            codes = fetch_codes(reference, stretch._replace(end=end))
        _matches.expand(records.data, records.offsets, run, codes, stretch.start)

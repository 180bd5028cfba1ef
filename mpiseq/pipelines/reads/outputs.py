"""What a sample leaves in OUT, and the check that no read was lost on the way there."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.store import Store
from mpiseq.errors import MpiseqError
from mpiseq.formats.sheet.samples import Sample
from mpiseq.pipelines.gather import Outputs, PiecedFile
from mpiseq.pipelines.reads.encodings import Piece, RecordOptions
from mpiseq.pipelines.reads.stages.align import STREAM
from mpiseq.pipelines.reads.stages.call import PieceMaker, Pieces, stored_pieces
from mpiseq.pipelines.reads.stages.chunks import stored_chunks
from mpiseq.pipelines.reads.stages.duplicates import stored_verdicts
from mpiseq.pipelines.reads.stages.recalibrate import learnt_table, stored_counts
from mpiseq.report.run_json import PLOTS
from mpiseq.tools.duplicates import Counts, format_metrics
from mpiseq.tools.qc import digest, layouts
from mpiseq.tools.qc.reads import Axis
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.regions import Region


def describe_outputs(
    maker: PieceMaker, sample: Sample, regions: Sequence[Region], genome_size: int, statistics: bytes | None
) -> Outputs:
    """On the root, once every piece is made."""
    name, ledger = sample.name, maker.job.checkpoint
    pieces = stored_pieces(ledger, name, regions)
    records = [piece["records"] for piece in pieces]
    pieced = [PiecedFile.of(name, maker.record_encoding, maker.header(name), records)]
    summary = summarise(ledger, sample, records, maker.record_encoding.options)
    summary["counts"]["realigned"] = sum(piece["realigned"] for piece in pieces)
    summary["regions"] = len(regions)
    summary["waves"] = len({piece["wave"] for piece in pieces} - {None})
    if maker.caller:
        calls = [piece["calls"] for piece in pieces if piece["calls"]]
        header = maker.caller.header(name, _declarations(maker.job.store, pieces))
        pieced.append(PiecedFile.of(name, maker.call_encoding, header.decode(), calls))
        lines = sum(piece["count"] for piece in calls)
        summary["variants"] = {"lines": lines, **_total(piece["variants"] for piece in pieces)}
    covered = _total(piece["coverage"] for piece in pieces)
    summary["coverage"] = covered["bases"] / genome_size
    if (targets := maker.scope.targets) is not None:
        summary["targets"] = {
            "bases": targets.bases,
            "on_target_rate": covered["target_reads"] / max(1, summary["counts"]["mapped"]),
            "coverage": covered["target_bases"] / targets.bases,
        }
    whole = {}
    if verdicts := stored_verdicts(ledger, name):
        counts = Counts.from_json(verdicts["counts"])
        whole[f"{name}.markdup.txt"] = format_metrics(name, sample.libraries, counts).encode()
        total = counts.total()
        summary["duplicates"] = {
            "reads": total.duplicate_reads,
            "fraction": total.duplicate_fraction,
            "optical_pairs": total.optical_duplicates
            if total.unlocated_templates < total.templates
            else None,
        }
    if error_counts := stored_counts(ledger, name):
        whole[f"{name}.recal.txt"] = learnt_table(maker.job.store, error_counts, sample).report().encode()
    vcf_name = name + maker.call_encoding.suffix if maker.caller else None
    return with_statistics(Outputs(name, summary, pieced, whole), statistics, maker.axis, vcf_name)


def with_statistics(
    outputs: Outputs, packed: bytes | None, axis: Axis, vcf_name: str | None = None
) -> Outputs:
    if packed is None:
        return outputs
    statistics = Statistics.sum([packed])
    whole = {**outputs.whole, f"{outputs.sample}.stats.txt": layouts.samtools_stats(statistics).encode()}
    if vcf_name:
        whole[f"{outputs.sample}.vcf.stats.txt"] = layouts.bcftools_stats(statistics, vcf_name).encode()
    summary = {**outputs.summary, **digest.figures(statistics), PLOTS: digest.plots(statistics, axis)}
    return replace(outputs, summary=summary, whole=whole)


def _total(parts: Iterable[Any]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total


def _declarations(store: Store, pieces: Sequence[Pieces]) -> list[str]:
    distinct = {(blob["size"], blob["crc32"]): blob for piece in pieces if (blob := piece["declarations"])}
    return [line for blob in distinct.values() for line in store.read(blob).decode().splitlines()]


def summarise(
    ledger: Ledger, sample: Sample, pieces: Sequence[Piece], options: RecordOptions
) -> dict[str, Any]:
    """The counts that every job on reads reports. Raises unless they add up."""
    chunks = stored_chunks(ledger, sample.name)
    counts = _total(chunk["counts"] for chunk in chunks)
    streamed = sum(lane["reads"] for lane in ledger.results(sample.name, STREAM).values())
    wanted = counts["records"] - (counts["reads"] - counts["mapped"] if options.drop_unmapped else 0)
    written = sum(piece["count"] for piece in pieces)
    if (streamed, wanted) != (counts["reads"], written):
        raise MpiseqError(
            f"reads of {sample.name} were lost: {streamed} were read and {counts['reads']} aligned, giving "
            f"{wanted} records to write, of which {written} were written. Please report this."
        )
    return {"chunks": len(chunks), "read_groups": len(sample.read_groups), "counts": dict(counts)}

"""Contamination screening: each query gets the lowest common ancestor of its best hits.

The best hits are those whose bit score is within `top_percent` of the query's highest. Hits with no taxid, or
one that the dump lacks, count towards that highest score but name no taxon. So a weak hit never decides while a
far better one is unlabelled: the query is then unclassified.

    screen, tally = Screen(read_taxonomy(folder), expected), Tally()
    call = screen.assign([Hit(parse_taxids("9606;9598"), 211.0)])
    tally.count(call)
    table = screen.header() + screen.row("query1", call)
    screen.kraken_report(tally), screen.verdicts(tally)
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mpiseq.errors import InputError
from mpiseq.tools.blast.taxonomy import Taxonomy

TOP_PERCENT = 10.0
UNCLASSIFIED = 0
EXPECTED, FOREIGN, UNIDENTIFIED = VERDICTS = ("expected", "foreign", "unidentified")

_TAXA_IN_SUMMARY = 100
_COLUMNS = ("status", "query", "taxid", "rank", "name", "bit_score", "best_hits")
_RANK_CODES = {
    "superkingdom": "D",
    "domain": "D",
    "kingdom": "K",
    "phylum": "P",
    "class": "C",
    "order": "O",
    "family": "F",
    "genus": "G",
    "species": "S",
}


class Hit(NamedTuple):
    """One alignment. A subject that stands for identical sequences has several taxids."""

    taxids: Sequence[int]
    bit_score: float


class Assignment(NamedTuple):
    taxid: int = UNCLASSIFIED
    bit_score: float = 0
    """The query's highest."""
    best_hits: int = 0
    unplaced_hits: int = 0
    """Those of the best hits that named no taxon of the dump."""


def parse_taxids(column: str) -> tuple[int, ...]:
    """BLAST's `staxids`, such as `9606;9598`. Without one, it says `0` or `N/A`."""
    return tuple(int(part) for part in column.split(";") if part.strip().isdecimal() and int(part))


@dataclass
class Tally:
    """Counts that add up across batches, in any order."""

    queries: Counter[int] = field(default_factory=Counter)
    """By the taxid assigned, UNCLASSIFIED included."""
    unplaced: int = 0
    """Queries that have hits and are unclassified: the database lacks taxids, or the dump is older than it."""

    def count(self, assignment: Assignment) -> None:
        self.queries[assignment.taxid] += 1
        self.unplaced += assignment.taxid == UNCLASSIFIED and assignment.best_hits > 0

    def add(self, other: "Tally") -> None:
        self.queries.update(other.queries)
        self.unplaced += other.unplaced

    def to_json(self) -> dict[str, Any]:
        return {"queries": [list(pair) for pair in sorted(self.queries.items())], "unplaced": self.unplaced}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Tally":
        return cls(Counter(dict(saved["queries"])), saved["unplaced"])


class Screen:
    """Holds no state that changes, so threads may share it."""

    def __init__(
        self, taxonomy: Taxonomy, expected: int | None = None, top_percent: float = TOP_PERCENT
    ) -> None:
        self._taxonomy = taxonomy
        self._top_percent = top_percent
        self.expected = None if expected is None else taxonomy.current(expected)
        if expected is not None and self.expected is None:
            raise InputError(f"the taxonomy has no taxon {expected}. Look its taxid up in names.dmp.")
        self._above_expected = set(taxonomy.lineage(self.expected)[:-1] if self.expected else ())

    def assign(self, hits: Sequence[Hit]) -> Assignment:
        """Give all of one query's hits, in any order, or none."""
        if not hits:
            return Assignment()
        highest = max(hit.bit_score for hit in hits)
        # Rounded, because BLAST prints tenths, and a score right on the bar is among the best.
        bar = round(highest * (100 - self._top_percent) / 100, 6)
        best = [hit.taxids for hit in hits if hit.bit_score >= min(bar, highest)]
        current = {taxid: self._taxonomy.current(taxid) for taxid in set().union(*best)}
        known = [taxid for taxid in current.values() if taxid]
        return Assignment(
            self._taxonomy.lowest_common_ancestor(known) if known else UNCLASSIFIED,
            highest,
            len(best),
            sum(not any(map(current.get, taxids)) for taxids in best),
        )

    def verdict(self, taxid: int) -> str:
        """Expected at or below the expected taxon. Above it the hits cannot tell, which is not foreign."""
        assert self.expected
        if taxid == UNCLASSIFIED or taxid in self._above_expected:
            return UNIDENTIFIED
        return EXPECTED if self.expected in self._taxonomy.lineage(taxid) else FOREIGN

    def verdicts(self, tally: Tally) -> dict[str, int]:
        """The number of queries with each of VERDICTS."""
        counts = dict.fromkeys(VERDICTS, 0)
        for taxid, queries in tally.queries.items():
            counts[self.verdict(taxid)] += queries
        return counts

    def summary(self, tally: Tally) -> dict[str, Any]:
        """For run.json, with the taxa that were assigned most often."""
        counts = {taxid: count for taxid, count in tally.queries.items() if taxid != UNCLASSIFIED and count}
        commonest = sorted(counts, key=lambda taxid: (-counts[taxid], taxid))[:_TAXA_IN_SUMMARY]
        return {
            "top_percent": self._top_percent,
            "classified": sum(counts.values()),
            "unclassified": tally.queries[UNCLASSIFIED],
            "unplaced": tally.unplaced,
            "expected": self._describe(self.expected) if self.expected else None,
            "verdicts": self.verdicts(tally) if self.expected else None,
            "distinct_taxa": len(counts),
            "taxa": [
                {
                    **self._describe(taxid),
                    "queries": counts[taxid],
                    "verdict": self.verdict(taxid) if self.expected else None,
                }
                for taxid in commonest
            ],
        }

    def _describe(self, taxid: int) -> dict[str, Any]:
        return {"taxid": taxid, "name": self._taxonomy.name(taxid), "rank": self._taxonomy.rank(taxid)}

    def header(self) -> str:
        return "\t".join(_COLUMNS + (("verdict",) if self.expected else ())) + "\n"

    def row(self, query: str, assignment: Assignment) -> str:
        """A line of the per-query table. Its first three columns are those of Kraken's."""
        taxid = assignment.taxid
        if taxid == UNCLASSIFIED:
            fields = ["U", query, "0", "no rank", "unclassified"]
        else:
            fields = ["C", query, str(taxid), self._taxonomy.rank(taxid), self._taxonomy.name(taxid)]
        fields += [f"{assignment.bit_score:.10g}", str(assignment.best_hits)]
        return "\t".join(fields + ([self.verdict(taxid)] if self.expected else [])) + "\n"

    def kraken_report(self, tally: Tally) -> str:
        """Kraken 2's sample report: percentage and count in the clade, count at the taxon, rank, taxid, name."""
        in_clade: Counter[int] = Counter()
        children: defaultdict[int | None, set[int]] = defaultdict(set)
        for taxid, queries in tally.queries.items():
            lineage = [] if taxid == UNCLASSIFIED else self._taxonomy.lineage(taxid)
            for parent, child in zip([None, *lineage], lineage, strict=False):
                in_clade[child] += queries
                children[parent].add(child)
        total = tally.queries.total()

        def line(taxid: int, clade: int, code: str, name: str) -> str:
            return f"{100 * clade / total:6.2f}\t{clade}\t{tally.queries[taxid]}\t{code}\t{taxid}\t{name}\n"

        unclassified = tally.queries[UNCLASSIFIED]
        lines = [line(UNCLASSIFIED, unclassified, "U", "unclassified")] if unclassified else []
        # Each taxon comes with its depth, and its distance below the nearest rank that has a code.
        pending = [(root, 0, "R", 0) for root in children[None]]
        while pending:
            taxid, depth, code, distance = pending.pop()
            if own_code := _RANK_CODES.get(self._taxonomy.rank(taxid)):
                code, distance = own_code, 0
            name = "  " * depth + self._taxonomy.name(taxid)
            lines.append(line(taxid, in_clade[taxid], f"{code}{distance or ''}", name))
            largest_last = sorted(children[taxid], key=lambda child: (in_clade[child], -child))
            pending += [(child, depth + 1, code, distance + 1) for child in largest_last]
        return "".join(lines)

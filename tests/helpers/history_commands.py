"""Each command as a random history needs it: its calls, and what they leave. A unit is what finishes by itself."""

import gzip
import hashlib
import json
import random

from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from tests.helpers import blasting, jobs


class Command:
    units = ("A", "B", "C")
    variants = ((), ())
    """Options that give another result."""
    is_job = True
    can_restart = True

    def __init__(self, folder):
        self.folder = folder
        (folder / "junk").write_text("neither reads, nor sequences, nor variants\n")

    def call(self, out, units, variant):
        raise NotImplementedError

    def wrong_calls(self, out, unit, variant):
        raise NotImplementedError

    def files(self, out, unit):
        """Those that are there."""
        raise NotImplementedError

    def content(self, path):
        return gzip.decompress(path.read_bytes())

    def result(self, out, unit):
        return {path.name: hashlib.sha256(self.content(path)).digest() for path in self.files(out, unit)}

    def is_finished(self, out, unit):
        finished = _ledger(out) and _ledger(out).finished(unit)
        return bool(finished) and all((out / name).exists() for name in finished["outputs"])

    def saved(self, out, unit):
        """The tasks that the checkpoint holds of an unfinished unit."""
        items = _ledger(out).items(unit) if _ledger(out) else []
        return {key for key, _ in items if key.stage in ("align", "call", "search")}


def _ledger(out):
    return Ledger(out / FILE_NAME) if (out / FILE_NAME).exists() else None


class Run(Command):
    name, suffixes = "run", (".bam", ".vcf.gz")
    variants = ((), ("--no-markdup", "--chunk-bases", "40k"))
    options = ("--caller", "haplotype", "--region-size", "10k")
    wrong_options = (("--known-sites", "junk"), ("--targets", "junk"), ("--aligner-args", "-Z"))

    def __init__(self, folder, small):
        super().__init__(folder)
        self.reference = small / "ref.fa"
        for mate in (1, 2):
            lines = gzip.decompress((small / f"reads_{mate}.fq.gz").read_bytes()).splitlines(keepends=True)
            for number, unit in enumerate(self.units):
                (folder / f"{unit}_{mate}.fq").write_bytes(b"".join(lines[number * 3200 :][:3200]))

    def reads(self, units, first="{}_1.fq"):
        rows = [f"{unit},{first.format(unit)},{unit}_2.fq" for unit in units]
        sheet = self.folder / f"{hashlib.sha256(ascii(rows).encode()).hexdigest()[:8]}.csv"
        sheet.write_text("\n".join(["sample,fastq_1,fastq_2", *rows]))
        return ["--samples", sheet]

    def call(self, out, units, variant, **reads):
        given = ["-r", self.reference, *self.reads(units, **reads), "--chunk-bases", "30k", *self.options]
        return [self.name, *given, *self.variants[variant], "--threads", 1, "-o", out]

    def wrong_calls(self, out, unit, variant):
        return [
            *(self.call(out, [unit], variant, first=name) for name in ("typo.fq", "junk")),
            *([*self.call(out, [unit], variant), *wrong] for wrong in self.wrong_options),
        ]

    def files(self, out, unit):
        return [path for suffix in self.suffixes if (path := out / f"{unit}{suffix}").exists()]

    def content(self, path):
        if path.suffix == ".bam":
            return jobs.records_digest(path.parent, path.stem).encode()
        return "".join(jobs.variant_lines(path.parent, path.name, "")).encode()


class Align(Run):
    name, options, wrong_options = "align", (), (("--aligner-args", "-Z"), ("--targets", "junk"))
    variants = ((), ("--unsorted",))


class Split(Run):
    name, is_job, units = "split", False, ("A",)
    variants = (("--chunk-bases", "3k"), ("--chunk-bases", "4k"))
    wrong_options = (("--phred64",),)

    def call(self, out, units, variant, **reads):
        return ["split", *self.reads(units, **reads), *self.variants[variant], "-o", out]

    def is_finished(self, out, unit):
        manifest = out / "manifest.json"
        return manifest.exists() and json.loads(manifest.read_text())["state"] == "complete"

    def files(self, out, unit):
        """The manifest alone says which chunks count."""
        return sorted(out.glob("*.fq.gz")) if self.is_finished(out, unit) else []

    content = Command.content


class Index(Command):
    units, is_job, can_restart = ("index",), False, False

    def __init__(self, folder, small):
        super().__init__(folder)
        (folder / "ref.fa").write_bytes((small / "ref.fa").read_bytes())

    def call(self, out, units, variant):
        return ["index", "ref.fa", "--index-dir", out]

    def wrong_calls(self, out, unit, variant):
        return [["index", name, "--index-dir", out] for name in ("typo.fa", "junk")]

    def files(self, out, unit):
        found = [path for path in out.rglob("index.*") if not path.parent.name.startswith(".")]
        return sorted(path for path in found if path.with_name("manifest.json").exists())

    def is_finished(self, out, unit):
        return bool(self.files(out, unit))

    def content(self, path):
        return path.read_bytes()


class Blast(Command):
    units = ("blast",)
    variants = (("--options", "-outfmt 6"), ("--options", "-outfmt 10"))

    def __init__(self, folder, small):
        super().__init__(folder)
        rng = random.Random(0)
        records = [f">s{n}\n{''.join(rng.choices('ACGT', k=200))}\n".encode() for n in range(4)]
        blasting.make_database(folder / "db" / "db", records, "nucl")
        (folder / "queries.fa").write_bytes(b"".join(records))

    def call(self, out, units, variant, query="queries.fa", db="db/db"):
        given = ["--program", "blastn", "--query", query, "--db", db, *self.variants[variant]]
        return ["blast", *given, "--batch-len", 200, "--threads", 1, "-o", out]

    def wrong_calls(self, out, unit, variant):
        return [
            *(self.call(out, [unit], variant, **typo) for typo in ({"query": "typo.fa"}, {"db": "typo"})),
            [*self.call(out, [unit], variant), "--options", "-evalue many"],
        ]

    def files(self, out, unit):
        return list(out.glob("results.out.gz"))


class Map(Command):
    variants = ("sh -c 'head -c 2; sleep .1; cat'", "sh -c 'sleep .1; rev'")

    def __init__(self, folder, small):
        super().__init__(folder)
        for unit in self.units:
            (folder / unit).write_text(f"{unit} is a file\n")

    def call(self, out, units, variant):
        return ["map", *units, "--command", self.variants[variant], "--threads", 1, "-o", out]

    def wrong_calls(self, out, unit, variant):
        good = self.call(out, [unit], variant)
        return [
            self.call(out, ["typo"], variant),
            [*good, "--command", "no-such-program"],
            [*good, "--command", "cat {shared}/x", "--shared", "typo"],
        ]

    def files(self, out, unit):
        return list(out.glob(f"{unit}.out"))

    def content(self, path):
        return path.read_bytes()

    def is_finished(self, out, unit):
        return bool(_ledger(out) and self.files(out, unit)) and f"{unit}.out" in _ledger(out).results(
            "map", "map"
        )

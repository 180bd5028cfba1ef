"""Small BLAST databases and query files cut from the test data, and serial searches to compare with."""

import gzip
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.helpers.support import require


def tool(name):
    return shutil.which(f"{name}+") or require(name)


def run(name, *arguments, folder=None, **variables):
    environment = {**os.environ, "BLAST_USAGE_REPORT": "false", **variables}
    done = subprocess.run(
        [tool(name), *map(str, arguments)], capture_output=True, cwd=folder, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def records_in(path):
    """Each FASTA record, as it is written."""
    return [b">" + record + b"\n" for record in gzip.decompress(path.read_bytes())[1:].rstrip().split(b"\n>")]


def name_of(record):
    return record[1:].split()[0].decode()


def letters_of(record):
    return b"".join(record.split(b"\n")[1:])


def make_database(path, records, molecule, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = path.parent / "source.fa"
    source.write_bytes(b"".join(records))
    run(
        "makeblastdb",
        "-in",
        source.name,
        "-dbtype",
        molecule,
        "-out",
        path.name,
        *options,
        folder=path.parent,
    )
    source.unlink()


def make_profiles(path, records, proteins):
    names = []
    for number, record in enumerate(records):
        query, profile = path.with_name(f"{number}.fa"), path.with_name(f"{number}.smp")
        query.write_bytes(record)
        run("psiblast", "-query", query, "-db", proteins, "-out_pssm", profile, "-save_pssm_after_last_round")
        profile.write_text(profile.read_text().replace("Query_1", f"family{number}"))
        names.append(profile.name)
    path.with_name("list").write_text("\n".join(names))
    run("makeprofiledb", "-in", "list", "-out", path.name, folder=path.parent)


def serial(program, query, database, options="", **variables):
    words = shlex.split(options if "-outfmt" in options else f"{options} -outfmt 6")
    return run(program, "-query", query, "-db", database, *words, **variables)


def search(program, query, database, out, options=""):
    """mpiseq's arguments."""
    return [
        "blast",
        "--program",
        program,
        "--query",
        query,
        "--db",
        database,
        "-o",
        out,
        "--options",
        options,
    ]


def text_of(out, name="results.out.gz"):
    return gzip.decompress((out / name).read_bytes())


def stand_in(folder, program, marked_query, action):
    """The environment in which the batch that holds a query runs `action`, where `search` is the real search."""
    script = Path(folder, "bin", f"{program}+")
    script.parent.mkdir(exist_ok=True)
    script.write_text(
        f"""#!/bin/bash
queries=$(cat) arguments=("$@")
search() {{ printf %s "$queries" | {tool(program)} "${{arguments[@]}}"; }}
if [[ $queries == *{shlex.quote(marked_query)}* ]]; then {action}; else search; fi
"""
    )
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}"}


def make_small_set(source, folder):
    """Each query file holds queries with hits in each database, and some without."""
    from Bio.Seq import translate

    ests = records_in(source / "nucleotide_queries.fa.gz")[::90]
    proteins = [record for record in records_in(source / "protein_queries.fa.gz") if len(record) < 700][:16]
    translated = []
    for number, record in enumerate(ests[:16]):
        bases = letters_of(record).decode()
        frames = (translate(bases[start:][: (len(bases) - start) // 3 * 3]) for start in range(3))
        longest = max((piece for frame in frames for piece in frame.split("*")), key=len)
        translated.append(b">orf%d of an EST\n%s\n" % (number, longest.encode()))
    (folder / "queries.fna").write_bytes(b"".join(ests))
    (folder / "queries.faa").write_bytes(b"".join(proteins[:8] + translated[:8] + proteins[8:]))
    known = records_in(source / "protein_db.fa.gz")[:400] + proteins[::2] + translated
    make_database(folder / "proteins", known, "prot")
    pieces = records_in(source / "nucleotide_db.fa.gz")
    make_database(folder / "genome", pieces[::3], "nucl")
    make_profiles(folder / "profiles", proteins[:4:2] + translated[:5], folder / "proteins")
    return folder

"""The hand pipeline's tools under Hadoop MapReduce and Spark, in local mode. The jobs are in java/."""

import importlib.util
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from typing import Final

from xopen import xopen

from benchmarks.hand import bwa_index, join_calls, part_starts, write_parts
from benchmarks.trial import BAM, READ_GROUP, Trial
from mpiseq.errors import ResourceError
from mpiseq.system.children import run_tool

_SOURCES: Final = Path(__file__).absolute().with_name("java")
_LINES_DEALT: Final = 4 * 500
_HADOOP_JARS: Final = (
    "hadoop-client-*",
    "slf4j-api-*",
    "jcl-over-slf4j-*",
    "log4j-api-*",
    "log4j-core-*",
    "log4j-slf4j2-impl-*",
)
# spark-submit would open these, at the price of starting a second Java.
_OPENED_FOR_SPARK: Final = "java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch"


def prepare(reference: Path) -> None:
    run_tool(
        ["javac", "-proc:none", "-cp", _jars() / "*", "-d", _classes(reference), *_SOURCES.glob("*.java")]
    )
    bwa_index(reference)


def split(trial: Trial) -> None:
    """Deal the reads into one plain chunk for each core, so each loads bwa's index once and all end together."""

    def deal(mate: int, path: Path) -> None:
        with xopen(path, "rb", threads=0) as lines, ExitStack() as stack:
            names = (f"chunk{number}_{mate}.fq" for number in range(trial.cores))
            for chunk in cycle([stack.enter_context((trial.out / name).open("wb")) for name in names]):
                if not chunk.write(b"".join(islice(lines, _LINES_DEALT))):
                    break

    with ThreadPoolExecutor() as threads:
        list(threads.map(deal, (1, 2), trial.workload.sample.reads))


def hadoop(trial: Trial) -> None:
    _run("HadoopJob", [jar for pattern in _HADOOP_JARS for jar in _jars().glob(pattern)], [], trial)


def spark(trial: Trial) -> None:
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_FOR_SPARK]
    _run("SparkJob", [_jars() / "*"], opens, trial)


def _run(job: str, jars: list[Path], java_options: list[str], trial: Trial) -> None:
    workload, cores, out = trial.workload, trial.cores, trial.out
    reference = workload.sample.reference
    (out / "tmp").mkdir()  # Java gets the relative path, as a space in it breaks Hadoop's shuffle.
    beds = write_parts(trial)
    contigs = (f"@SQ\tSN:{contig.name}\tLN:{contig.length}" for contig in workload.contigs)
    header = "@HD\tVN:1.6\tSO:coordinate", *contigs, READ_GROUP.replace(r"\t", "\t")
    (out / "header.sam").write_text("\n".join(header) + "\n")

    class_path = os.pathsep.join(map(str, [_classes(reference), _SOURCES, *jars]))
    java = ["java", "-XX:+UseParallelGC", "-Djava.io.tmpdir=tmp", *java_options, "-cp", class_path]
    plan = [reference, READ_GROUP, cores, *part_starts(workload, cores)]
    run_tool([*java, job, *map(str, plan)], cwd=out, env={**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"})

    run_tool(["samtools", "cat", "-o", out / BAM, *(bed.with_suffix(".bam") for bed in beds)])
    run_tool(["samtools", "index", "-c", f"-@{cores}", out / BAM])
    join_calls(beds, out)


def _jars() -> Path:
    package = importlib.util.find_spec("pyspark")
    if not package or not package.origin:
        raise ResourceError("Hadoop and Spark come with pyspark; run `pip install '.[benchmarks]'`")
    return Path(package.origin).with_name("jars")


def _classes(reference: Path) -> Path:
    return reference.with_name("classes")

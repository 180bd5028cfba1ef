"""The options that say how to align reads."""

import argparse

from mpiseq.options import values
from mpiseq.tools.aligners import ALIGNERS, DEFAULT_ALIGNER, AlignOptions


def add_index_arguments(group: argparse._ActionsContainer) -> None:
    group.add_argument("--aligner", choices=ALIGNERS, default=DEFAULT_ALIGNER, help="(default: %(default)s)")
    group.add_argument("--aligner-path", metavar="PROGRAM", help="the aligner's program (default: from PATH)")
    group.add_argument(
        "--aligner-args", type=values.words, default=(), metavar="'...'", help="the aligner's own options"
    )
    group.add_argument(
        "--index-dir", type=values.local_folder, metavar="DIR", help="where indexes go (default: REF.mpiseq)"
    )


def add_align_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("aligning")
    add_index_arguments(group)
    group.add_argument(
        "--aligner-command",
        type=values.words,
        default=(),
        metavar="'...'",
        help="for --aligner command; may hold {reference}, {threads}, {input} and {output}",
    )
    group.add_argument(
        "--chunk-bases",
        type=values.bases,
        metavar="N",
        help="bases per task (default: 2M, or more for an aligner that loads its index for each)",
    )


def align_options(arguments: argparse.Namespace) -> AlignOptions:
    return AlignOptions(
        arguments.aligner,
        arguments.chunk_bases,
        arguments.quality_offset,
        arguments.aligner_args,
        arguments.aligner_path,
        arguments.aligner_command,
    )

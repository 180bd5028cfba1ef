"""What the algorithms of the user's `bwa` have in common."""

from mpiseq.tools.aligners.program import Program


class Bwa(Program):
    executable = "bwa"
    version_arguments = ()
    version_pattern = r"^Version: (\S+)"

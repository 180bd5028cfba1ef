"""The user's options for BWA-MEM."""

import getopt
from collections.abc import Sequence

from mpiseq.errors import UsageError

# As `bwa mem` 0.7.19 gives them to getopt.
_SYNTAX = "51qpaMCSPVYjuk:c:v:s:r:t:R:A:B:O:E:U:w:L:d:T:Q:D:m:I:N:o:f:W:x:G:h:y:K:X:H:F:z:"
_SET_BY_US = {
    "-K": "use --chunk-bases",
    "-t": "use --threads",
    "-R": "use --read-group",
    "-p": "use --interleaved",
    "-o": "use -o",
    "-f": "use -o",
    "-H": "mpiseq writes the header",
    "-C": "mpiseq drops the comments of reads",
}


def parse_mem_options(arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Each flag with its value. Refuses those that would interfere with how mpiseq runs the aligner."""
    try:
        options, rest = getopt.gnu_getopt(list(arguments), _SYNTAX)
    except getopt.GetoptError as error:
        raise UsageError(f"--aligner-args: {error} for bwa mem.") from None
    if rest:
        raise UsageError(f"--aligner-args: {rest[0]!r} is not an option of bwa mem.")
    for flag, _ in options:
        if flag in _SET_BY_US:
            raise UsageError(f"--aligner-args cannot hold {flag}: {_SET_BY_US[flag]}.")
    return options

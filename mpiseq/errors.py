"""Expected failures. Each reaches the user as one message: what, where, and the remedy."""

from collections.abc import Iterable


class MpiseqError(Exception):
    """A failure that needs no traceback."""

    exit_status = 1
    trace = ""
    """The traceback as text, which unlike the real one can travel between ranks."""


class UsageError(MpiseqError):
    """The call is wrong."""

    exit_status = 2


class InputError(MpiseqError):
    """An input file is missing, malformed or at odds with another. Trying again cannot help."""


class HostError(InputError):
    """A file is missing on one host, which may not be that of the first rank."""


class ResourceError(MpiseqError):
    """The machine lacks memory, disk or a program."""


class ToolError(MpiseqError):
    """An aligner, caller or other tool failed, or gave a wrong result. Its task is retried."""


class Stopped(MpiseqError):
    """The job was asked to stop, or the disk is full. It can be resumed."""

    exit_status = 75


class Signalled(Stopped):
    """A rank was asked to stop: by the user, or by a launcher that is ending the job because a rank died."""

    def __str__(self) -> str:
        cause = {"SIGINT": "SIGINT (Ctrl-C)", "SIGHUP": "SIGHUP (the terminal closed)"}.get(self.args[0])
        return f"stopped by {cause or self.args[0]}. The same command resumes the job."


class DiskFull(Stopped):
    """Its argument is what failed. That seldom names the file, so the rank adds the folders that it writes to."""

    where = ""

    def __str__(self) -> str:
        return f"the disk is full{self.where}: {self.args[0]}\nFree some space; the same command resumes the job."


class Interrupted(Stopped):
    """The launch cannot go on, but a new one can without anybody's help."""


class DamageError(Interrupted):
    """An intermediate file is missing, or differs from what was written."""


class InputChanged(UsageError):
    """Found only by reading the input again. Its arguments are OUT, the group and what has changed."""

    def __str__(self) -> str:
        return str(cannot_resume(*self.args, can_update=True))


def some_of(changes: Iterable[object], most: int = 8) -> str:
    """A cohort may have thousands."""
    distinct = list(dict.fromkeys(map(str, changes)))
    return "; ".join(distinct[:most]) + (f"; and {len(distinct) - most:,} more" if distinct[most:] else "")


def cannot_resume(out: object, group: str, *changes: object, can_update: bool = False) -> UsageError:
    update = "Add --update to redo only what that touches. Or undo" if can_update else "Undo"
    return UsageError(
        f"cannot resume {group} in {out}: {some_of(changes)}. {update} the change, "
        "use another OUT, or start over with --restart, which discards the work and outputs of all that the call names."
    )

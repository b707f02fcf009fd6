"""One error class for each exit code. A message names the cause and how to put it right."""


class LedgerError(Exception):
    """The base of every error that a command reports in a sentence, with no traceback.

    Attributes:
        exit_code: The status with which the command ends.
    """

    exit_code = 1


class InputError(LedgerError):
    """A file, a folder or a value cannot be used, or the machine failed."""


class NewerFormatError(InputError):
    """A file was stored by a later release. The one argument names that file."""

    def __str__(self) -> str:
        return f"{self.args[0]} is from a newer version of look-ledger. Upgrade look-ledger to use it."


class UsageError(LedgerError):
    """The request is incomplete or contradicts itself."""

    exit_code = 2


class RefusedError(LedgerError):
    """The protocol forbids the request.

    Args:
        rule: The number of the rule that forbids it.
        message: What was refused, and what to do instead.
    """

    exit_code = 3

    def __init__(self, rule: int, message: str) -> None:
        super().__init__(rule, message)
        self.rule = rule
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (rule {self.rule})"


class VerificationError(LedgerError):
    """A ledger, an archive or a document is not what the signed record says."""

    exit_code = 4

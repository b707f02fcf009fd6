"""Whether a result is one that its set could have given. Every append and ``verify`` ask this."""

from ledger.errors import VerificationError
from ledger.protocol.records import Look
from ledger.protocol.study import Study
from ledger.tasks.evaluation import Evaluation


def check_result(study: Study, look: Look, evaluation: Evaluation) -> None:
    """Refuse ``evaluation`` as the result of ``look``, the next entry of ``study``, unless it could be true.

    Raises:
        VerificationError: Naming the first count that does not fit the set, its earlier results or the other counts.
    """
    known = [*(look.freeze.data.classes or ()), *(name for each in study.sets for name in each.classes)]
    try:
        fault = next(look.set.task.result(evaluation, look.scoring).faults(known, look.set.scores), None)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        fault = "its counts are incomplete"
    if fault:
        raise VerificationError(f"the set {look.set.name!r} could not have given this result: {fault}.")

"""The custodian's ledger as a queue: taking uploaded requests in, and answering them one at a time."""

import logging
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ledger.custody import custodian_answers, custodian_closing
from ledger.custody.service import wire
from ledger.findings.leaderboards import leaderboard_of
from ledger.keeper import Keeper
from ledger.protocol.records import Request, SampleSet
from ledger.protocol.study import Study
from ledger.reports import leaderboard_page
from ledger.scoring.ranking import Uncertainty
from ledger.workflow import publishing
from ledger.workflow.leaderboards import with_uncertainty
from ledger.workflow.project import Project

log = logging.getLogger("ledger.service")

_FAULTS_BEFORE_TELLING = 3
_LONGEST_PAUSE = 600


def error_for_log(error: Exception) -> str:
    """Name an error for the log. Its message is left out, since that may quote a sample or an author."""
    if isinstance(error, OSError):
        return f"{type(error).__name__}: {error.strerror}"
    raised = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(raised.filename).name}:{raised.lineno}"


class RequestQueue:
    """The requests that wait for an answer. Any thread may use it, but only one calls ``answer_next``.

    Attributes:
        changes: A number that grows whenever a request may have moved on.
        is_closing: True once the service has been asked to stop.
    """

    def __init__(self, project: Project, python: str | Path | None) -> None:
        self.changes = 0
        self.is_closing = False
        self._path = project.path
        self._keeper = project.keeper.folder
        self._python = python
        self._reading = threading.Lock()
        self._read: tuple[int, Study] | None = None
        self._reporting = threading.Lock()
        self._report: tuple[Study, str] | None = None
        self._ranking = threading.Lock()
        self._ranked: dict[str, tuple[list[str], list[Uncertainty | None]]] = {}
        self._admitting = threading.Semaphore(2)
        self._arrived = threading.Event()
        self._needing_consent: set[str] = set()
        self._faults: Counter[str] = Counter()
        self._not_before: dict[str, float] = {}

    def project(self) -> Project:
        """Return the project with a keeper object of its own, since threads cannot share one."""
        return Project(self._path, Keeper(self._keeper))

    def study(self) -> Study:
        """Return the study as it now stands, with whatever other commands have appended. Do not change it."""
        project = self.project()
        with self._reading:
            revision = project.keeper.revision()
            if self._read is None or self._read[0] != revision:
                self._read = (revision, project.bring_up_to_date())
                self.changes += 1
            return self._read[1]

    def report(self) -> str:
        """Return the ledger's report as a page."""
        with self._reporting:
            study = self.study()
            if self._report is None or self._report[0] is not study:
                self._report = (study, publishing.report(self.project(), "html"))
            return self._report[1]

    def leaderboards(self, study: Study, sets: Sequence[SampleSet]) -> str:
        """Return the page with the leaderboards of some ``sets``. One is resampled only when its entries change."""
        boards = []
        with self._ranking:
            for samples in sets:
                board = leaderboard_of(study, samples)
                entries = [str(board.metric), *(f"{row.rank} {row.request.hash}" for row in board.rows)]
                if self._ranked.get(samples.hash, ([], []))[0] != entries:
                    rows = with_uncertainty(self.project(), board).rows
                    self._ranked[samples.hash] = (entries, [row.uncertainty for row in rows])
                known = zip(board.rows, self._ranked[samples.hash][1], strict=True)
                boards.append(replace(board, rows=[replace(row, uncertainty=each) for row, each in known]))
        return leaderboard_page.render(boards, is_served=True)

    def admit(self, file: Path) -> None:
        """Record an uploaded request, so that it outlives any kill. Raises as ``custodian_answers.admit`` does."""
        with self._admitting:
            request = custodian_answers.admit(self.project(), file)
        log.info("%s arrived, with %d bytes", request.id, request.header.data.size)
        self._arrived.set()

    def stage(self, request: Request) -> wire.Stage:
        """Say why a request on record has no answer yet."""
        if request.hash in self._needing_consent and not request.plan:
            return "consent"
        if self._faults[request.hash] >= _FAULTS_BEFORE_TELLING:
            return "delayed"
        return "queued"

    def answer_next(self) -> None:
        """Answer the oldest request that can be answered, or else close an offer that is due, or else wait a second."""
        self._arrived.clear()
        try:
            study = self.study()
        except Exception as error:
            log.error("The ledger cannot be read (%s). `ledger status` says why", error_for_log(error))
            time.sleep(30)
            return
        waiting = [each for each in study.requests if not each.answers and self.stage(each) != "consent"]
        due = [each for each in waiting if self._may_try(each.hash)]
        ending = [each for each in study.sets if custodian_closing.is_due(study, each) and self._may_try(each.hash)]
        if due:
            self._answer(due[0])
            self.changes += 1
        elif ending:
            self._close(ending[0])
            self.changes += 1
        else:
            self._arrived.wait(1)

    def _may_try(self, key: str) -> bool:
        return self._not_before.get(key, 0) <= time.monotonic()

    def _try_later(self, key: str, what: str, error: Exception, by_hand: str) -> None:
        self._faults[key] += 1
        pause = min(2 ** self._faults[key], _LONGEST_PAUSE)
        self._not_before[key] = time.monotonic() + pause
        log.error(
            "%s (%s), and is tried again in %d s. To see why, run: %s", what, error_for_log(error), pause, by_hand
        )

    def _close(self, samples: SampleSet) -> None:
        try:
            custodian_closing.close(self.project(), samples.name, python=self._python)
        except Exception as error:
            self._try_later(samples.hash, f"{samples.name} could not be closed", error, f"ledger close {samples.name}")
        else:
            log.info("%s is closed", samples.name)

    def _answer(self, request: Request) -> None:
        log.info("%s begins", request.id)
        by_hand = f"ledger accept {request.id} -o receipt.zip"
        try:
            answered = custodian_answers.answer(self.project(), request.hash, python=self._python)
        except custodian_answers.ConsentNeededError:
            log.warning("%s brings its own scorer, and waits for your consent. Run: %s", request.id, by_hand)
            self._needing_consent.add(request.hash)
        except Exception as error:  # one request must not stop the others
            self._try_later(request.hash, f"{request.id} could not be run", error, by_hand)
        else:
            answer = answered.answers[-1].data
            code = answer.refusal.code if answer.refusal else answer.failure
            if code:
                log.info("%s %s (%s)", request.id, answered.status, code)
            else:
                log.info("%s %s", request.id, answered.status)

"""Rule 11 for analyses: whether two ran the same code, and whether they read the same data. No I/O.

An analysis's recipe is its command, code and settings, with each file known by its content. Renaming a file, or writing
the output elsewhere, does not change it.
"""

import re
from pathlib import PurePosixPath

from ledger.protocol import payloads
from ledger.protocol.records import Analysis
from ledger.protocol.study import Study

_PATH = re.compile(r"""[^\s'"(),;|&<>=]+""")


def first_run(study: Study, analysis: Analysis) -> Analysis:
    """Return the analysis that put this one's recipe on record, which may be this one itself."""
    earlier = (each for each in study.analyses if each.seq < analysis.seq)
    return next((each for each in earlier if _repeats(study, analysis, each)), analysis)


def on_same_data(study: Study, analysis: Analysis, earlier: Analysis) -> bool:
    """True if the result of ``earlier`` may have come from the data that ``analysis`` reads.

    Images are known by their fingerprints. A table changes its fingerprint whenever it is saved, so it is also known by
    its name, by being the other's output, and by giving the same figures for the same plan.
    """
    if study.shared(analysis, earlier):
        return True
    if earlier not in study.kin(analysis):
        return False
    if not (_data(analysis) and _data(earlier)):  # data that a command does not name could be any
        return True
    same_plan = analysis.plan and earlier.plan and analysis.plan.name == earlier.plan.name
    same_figures = _figures(analysis) & _figures(earlier)
    return bool(_data(analysis) & (_data(earlier) | _written(earlier)) or (same_plan and same_figures))


def gave_other_figures(study: Study, analysis: Analysis) -> bool:
    """True if an earlier run on the very same inputs gave another value for one of this analysis's figures.

    Whatever changed, such as a seed or a setting that is not on record, the user now has two values to choose from.
    """
    figures = analysis.outcome.data.figures if analysis.outcome else {}
    return any(
        figures.get(name, value) != value
        for each in study.analyses
        if each.seq < analysis.seq and each.outcome and _is_rerun(analysis, each)
        for name, value in each.outcome.data.figures.items()
    )


def _is_rerun(analysis: Analysis, earlier: Analysis) -> bool:
    written = _written(analysis) | _written(earlier)  # a first run's output is there for the second to find
    return _recipe(analysis, written, any_data=False) == _recipe(earlier, written, any_data=False)


def _repeats(study: Study, analysis: Analysis, earlier: Analysis) -> bool:
    if _is_rerun(analysis, earlier):
        return True
    written = _written(analysis) | _written(earlier)
    # Other data may take the place of the first. But where an input stays, what changed beside it may be a setting,
    # and an input that keeps its name was edited.
    inputs_overlap = study.shared(analysis, earlier) or (_data(analysis) & _data(earlier)) - written
    return not inputs_overlap and _recipe(analysis, written, any_data=True) == _recipe(earlier, written, any_data=True)


def _recipe(analysis: Analysis, written: set[str], *, any_data: bool) -> tuple[list[str], set[str]]:
    """The command's words with each file's name replaced by its content, and the contents of all its files."""
    inputs = [(file.name, "data" if any_data else file.sha256) for file in analysis.data.inputs]
    code = [(file.name, file.sha256) for file in analysis.data.code]
    read = [(name, content) for name, content in (*inputs, *code) if name not in written]
    by_name = dict(read) | dict.fromkeys(sorted(written), "output")
    by_last_part = {PurePosixPath(name).name: content for name, content in by_name.items()}

    def content_of(text: str) -> str | None:
        return by_name.get(text) or by_last_part.get(PurePosixPath(text).name)

    def replaced(word: str) -> str:
        return by_name.get(word) or _PATH.sub(lambda found: content_of(found[0]) or found[0], word)

    return [replaced(word) for word in analysis.data.command], {content for _, content in read}


def _data(analysis: Analysis) -> set[str]:
    """The names of its inputs, without settings files and its own outputs."""
    return _names(analysis.data.inputs) - _names(analysis.data.code) - _written(analysis)


def _written(analysis: Analysis) -> set[str]:
    return {*analysis.outcome.data.written, *_names(analysis.outcome.data.outputs)} if analysis.outcome else set()


def _figures(analysis: Analysis) -> set[str]:
    return set(analysis.outcome.data.figures) if analysis.outcome else set()


def _names(files: list[payloads.NamedDigest]) -> set[str]:
    return {file.name for file in files}

"""The names under which a model sees the files inside a sample's folder.

A name such as ``P017_t1.nii.gz`` or ``tumour_12.png`` may give away the patient or the target, yet a model needs to
know which file is which. So only words that say nothing about any one sample are kept, and numbers become a count.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ledger.data.samples import Sample

Steps = tuple[str, ...]

# Kinds of scan are kept even where some samples lack one.
_SCAN = re.compile(r"t[12](w|c|ce|gd|n|f)?|flair|dwi|adc|swi|bold|ct|pet|mri?|cc|mlo", re.IGNORECASE)
_EXTENSION = re.compile(r"(\.ome)?\.[a-z][a-z0-9]{0,5}(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


def blinded(samples: Sequence[Sample]) -> list[list[str]]:
    """Return, for each sample, the name that a model sees for each of its ``parts``.

    A name that every sample has is kept. Any other keeps its extension, and the words that every sample has or that
    name a kind of scan. Files that then have one name are numbered from 0000, in the order of their own numbers.
    """
    trees = [{steps[:n] for steps in _steps(each) for n in range(1, len(steps) + 1)} for each in samples]
    everywhere = set.intersection(*trees) if len(trees) > 1 else set()
    common = set.intersection(*({word for steps in tree for word in _words(steps[-1])} for tree in trees))
    targets = {word.casefold() for each in samples if isinstance(each.label, str) for word in _words(each.label)}
    private = targets | {word.casefold() for each in samples for word in _words(f"{each.name} {each.group or ''}")}

    def is_kept(word: str) -> bool:
        if _SCAN.fullmatch(word):
            return word in common or word.casefold() not in targets
        return word in common and word.casefold() not in private

    def plain(name: str) -> tuple[str, str]:
        found = _EXTENSION.search(name)
        extension = found[0] if found and (found[0][1:].casefold() not in private or found[0][1:] in common) else ""
        return "_".join(filter(is_kept, _words(name.removesuffix(extension)))), extension

    families: dict[tuple[tuple[str, str], ...], dict[tuple[int, Steps], list[Steps]]] = defaultdict(dict)
    for at, tree in enumerate(trees):
        for steps in sorted(tree, key=lambda steps: _in_natural_order(steps[-1])):
            families[tuple(map(plain, steps))].setdefault((at, steps[:-1]), []).append(steps)
    shown: dict[tuple[int, Steps], str] = {}
    for family, folders in families.items():
        stem, extension = family[-1]
        is_intact = all(everywhere.issuperset(siblings) for siblings in folders.values())
        is_numbered = not stem or any(len(siblings) > 1 for siblings in folders.values())
        digits = max(4, *(len(str(len(siblings))) for siblings in folders.values()))
        for (at, _), siblings in folders.items():
            for rank, steps in enumerate(siblings):
                name = f"{stem}_{rank:0{digits}}".removeprefix("_") if is_numbered else stem
                shown[at, steps] = steps[-1] if is_intact else name + extension
    return [
        ["/".join(shown[at, steps[:n]] for n in range(1, len(steps) + 1)) for steps in _steps(sample)]
        for at, sample in enumerate(samples)
    ]


def _steps(sample: Sample) -> list[Steps]:
    return [tuple(part.split("/")) for part in sample.parts]


def _words(name: str) -> Iterator[str]:
    for run in re.findall(r"[^\W_]+", name):
        yield from [run] if _SCAN.fullmatch(run) else re.findall(r"\D+", run)


def _in_natural_order(name: str) -> tuple[list[int], str]:
    """By the numbers alone, so that a word in some names, such as ``tumour``, does not move their files."""
    return [int(digits) for digits in re.findall(r"\d+", name)], name

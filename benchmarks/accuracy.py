"""The classifier's accuracy on kather2016, for docs/benchmarks.md.

Method: the product's own `cross_validate` and `fit`, with default settings, on `train` and `development` together.
The tint table fits on `train` and adds to the a* and b* of the tissue of `development`. `test` is never read.

It fits 23 models, which takes about half an hour. Name any of `slides`, `colour`, `tenfold` and `tints` to
run only those. The tiles are found through LEDGER_SHARED.
"""

import os
import sys
from collections import Counter
from fractions import Fraction
from pathlib import Path

import instrument
from instrument.colour.recolour import tinted
from instrument.fields import FIELDS
from ledger.base.figures import percent
from ledger.data.images import read_image

SHARED = Path(os.environ.get("LEDGER_SHARED", Path(__file__).resolve().parents[2] / "shared"))
TRAIN, DEVELOPMENT = (SHARED / "tiles" / "kather2016" / part for part in ("train", "development"))
SLIDE = r"HE-(\d+)"
TINTS = [(0, 0), (10, -10), (20, -20), (30, -30), (40, -40), (60, -60), (0, 10), (0, 20), (0, 40), (0, 50), (0, 60)]


def show_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show(title, result):
    print(f"\n{title}: balanced accuracy {percent(result.balanced_accuracy)}, not scored {result.unscored}")
    parts = [
        (f"{column} {name}", score)
        for column in ("group", "label", "route")
        for name, score in result.by(column).items()
    ]
    for name, score in [("all", result.overall), *parts]:
        show_row(name, f"{score.n:,}", f"{score.correct:,}", percent(score.accuracy))
    mistakes = Counter((tile.group, tile.label, tile.call) for tile in result.scored if tile.call != tile.label)
    print("Commonest mistakes (slide, class, call):", mistakes.most_common(5))


def slides():
    show("Leaving out each slide", instrument.cross_validate([TRAIN, DEVELOPMENT], groups=SLIDE, mpp=0.495))


def colour():
    names = [field.name for field in FIELDS if field.family in ("tone", "colour")]
    show(
        "The same with tone and colour alone",
        instrument.cross_validate([TRAIN, DEVELOPMENT], groups=SLIDE, fields=names),
    )


def tenfold():
    show("Ten folds of tiles", instrument.cross_validate([TRAIN, DEVELOPMENT]))


def tints():
    model = instrument.fit(TRAIN)
    ungated = model.derived(gates="off")
    tiles = [(read_image(path), path.parent.name) for path in sorted(DEVELOPMENT.glob("*/*"))]
    print(f"\n{model.gates}; {len(model.robust.fields)} of {len(model.fields)} fields are robust")
    show_row("a*", "b*", "Violet", "Orange", "With gates", "Without", "Gated tiles", "Right with", "Right without")
    for a, b in TINTS:
        routes, right, right_ungated = Counter(), Counter(), Counter()
        for rgb, label in tiles:
            picture = tinted(rgb, a, b)
            call = model.call(picture)
            gated = call.route != "standard"
            routes[call.route] += 1
            right[gated] += call.guess == label
            right_ungated[gated] += (ungated.call(picture) if gated else call).guess == label
        counts = [routes["violet"], routes["orange"], right.total(), right_ungated.total()]
        shares = [percent(Fraction(n, len(tiles))) for n in counts]
        show_row(f"{a:+}", f"{b:+}", *shares, len(tiles) - routes["standard"], right[True], right_ungated[True])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (slides, colour, tenfold, tints)}
    for name in sys.argv[1:] or parts:
        parts[name]()

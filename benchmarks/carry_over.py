"""How a model fares away from its training slides, and whether it says so, for docs/benchmarks.md.

Method: `Model.call` on the images of other_images.py and on kather2016's `test` slides, none of which chose a setting.
It takes under a minute. Name a model's file to measure that in place of the shipped model.
"""

import sys

import instrument
from other_images import BENIGN, CARCINOMA, kather2016, not_h_and_e, other_laboratories


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})"


def main(path=None):
    model = instrument.Model.load(path)
    for name, regions in other_laboratories().items():
        calls = [(model.call(region.rgb, region.mpp), region.right) for region in regions]
        print(name)
        print("  guess is right:", share([call.guess in right for call, right in calls]))
        for kind, classes in (("carcinoma", CARCINOMA), ("benign", BENIGN)):
            print(f"    {kind}:", share([call.guess in right for call, right in calls if right == classes]))
        print("  abstains:", share([call.label is None for call, _ in calls]))
        print("  wrong without abstaining:", share([call.label not in (None, *right) for call, right in calls]))

    tiles = kather2016("test")
    calls = [(model.call(rgb), label) for rgb, label, _ in tiles]
    sure = [(call, label) for call, label in calls if call.probabilities[call.guess] > 0.9]
    print("Kather 2016, slides 07 and 10")
    print("  guess is right:", share([call.guess == label for call, label in calls]))
    print("  abstains:", share([call.label is None for call, _ in calls]))
    print("  guess is wrong, of those at p above 0.9:", share([call.guess != label for call, label in sure]))

    print("Abstains on")
    for name, images in not_h_and_e(tiles).items():
        print(f"  {name}:", share([abstains(model, rgb) for rgb in images]))


def abstains(model, rgb):
    return model.call(rgb).label is None


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Altered copies are recognised, and other tiles are not. ``--long -s`` prints the figures of docs/benchmarks.md."""

import io
import random

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.fft import dctn

from instrument.examples.synthetic import draw_tile
from ledger.fingerprints import of_files
from ledger.fingerprints.of_files import Fingerprint, Fingerprints, of_pixels, scan
from ledger.images.pixels import read_image
from ledger.samples.folders import collect


def jpeg(image):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=75)
    return Image.open(stream)


def resized(side):
    return lambda image: image.resize((side, side))


def brightened(factor):
    return lambda image: ImageEnhance.Brightness(image).enhance(factor)


def paler(image):
    return ImageEnhance.Color(image).enhance(0.6)


TURNS = [lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose]


def altered_copies(rgb, rng):
    """Each alteration alone, then five combinations of all of them, the first with the harshest settings."""
    recipes = [[step] for step in (jpeg, resized(128), resized(224), brightened(0.8), brightened(1.2), paler, *TURNS)]
    settings = [(128, 1.2)] + [(rng.randint(128, 224), rng.uniform(0.8, 1.2)) for _ in range(4)]
    recipes += [[rng.choice(TURNS), resized(side), brightened(factor), paler, jpeg] for side, factor in settings]
    for recipe in recipes:
        image = Image.fromarray(rgb)
        for step in recipe:
            image = step(image)
        yield of_pixels(np.asarray(image))


def tiles(shared, *folders):
    return [sample.path for folder in folders for sample in collect(shared / "tiles" / folder).samples]


def prints_of(paths):
    return [scanned.fingerprint for scanned in scan(paths)]


def bits(sketch):
    return np.unpackbits(np.frombuffer(sketch, np.uint8))


@pytest.mark.parametrize(("folder", "share"), [("kather2016/development", 0.99), ("kather2016/train/ADIPOSE", 0.98)])
def test_altered_copies_of_sealed_tiles_are_caught(shared, sampled, folder, share):
    paths = [sample.path for sample in collect(shared / "tiles" / folder, labelled=False).samples]
    sealed = Fingerprints(prints_of(paths))
    rng = random.Random(0)
    copies = [copy for path in sampled(paths, 40) for copy in altered_copies(read_image(path), rng) if copy.sketch]
    caught = np.logical_or(*sealed.match(copies))
    print(f"\n{folder}: {caught.sum():,} of {len(copies):,} copies caught")
    assert len(copies) > 300 and caught.mean() >= share


def test_no_other_tile_is_taken_for_a_sealed_one(shared, sampled):
    sealed = Fingerprints(prints_of(tiles(shared, "kather2016/development")))
    others = prints_of(sampled(tiles(shared, "kather2016/train", "ebhi", "kather2018"), 300))
    print(f"\n{len(others):,} other tiles")
    assert not np.any(sealed.match(others))


@pytest.mark.long
def test_bare_tiles_of_fat_and_glass_stay_apart_among_many(shared, sampled):
    """The hard case: cuts that hold one strand or speck. Cuts of different tiles are compared, in all orientations."""
    paths = [path for path in tiles(shared, "kather2016/train") if path.parent.name in ("ADIPOSE", "EMPTY")]
    rng = random.Random(0)
    halves = [], []
    for number, path in enumerate(sampled(paths, 150)):
        rgb = read_image(path)
        for _ in range(45 if rgb[..., 1].std() > 4 else 0):
            side = rng.randint(90, 130)
            top, left = rng.randint(0, 150 - side), rng.randint(0, 150 - side)
            halves[number % 2].append(of_pixels(rgb[top : top + side, left : left + side]))
    sealed, others = ([cut for cut in half if cut.sketch] for half in halves)
    mistaken = Fingerprints(sealed).match(others).alike.sum()
    print(f"\n{mistaken} of {len(others):,} cuts mistaken for one of {len(sealed):,}")
    assert len(others) > 500 and mistaken <= len(others) // 2000


def test_a_sketch_is_the_signs_of_scipys_cosine_transform():
    rgb = draw_tile("TUMOR", 0)[:100]
    spectrum = dctn(np.asarray(Image.fromarray(rgb).convert("L"), float))
    weights = np.concatenate([spectrum[:16, 16:32], spectrum.T[:16, 16:32]], axis=None)
    clear = np.abs(weights) > 200
    assert clear.mean() > 0.95 and np.array_equal(bits(of_pixels(rgb).sketch)[clear], weights[clear] > 0)


def test_every_turn_and_mirror_of_an_oblong_is_alike_and_not_the_same():
    rgb = draw_tile("LYMPHO", 0)[:90]
    matches = Fingerprints([of_pixels(rgb)]).match(
        [of_pixels(np.asarray(turn(Image.fromarray(rgb)))) for turn in TURNS]
    )
    assert matches.alike.all() and not matches.same.any()


def test_a_very_large_copy_is_alike():
    rgb = draw_tile("LYMPHO", 0)
    assert Fingerprints([of_pixels(rgb)]).match([of_pixels(np.asarray(resized(1500)(Image.fromarray(rgb))))]).alike[0]


def test_featureless_tiles_keep_their_identity_and_resemble_nothing():
    squares = np.dstack([np.indices((64, 64)).sum(axis=0) // 8 % 2] * 3).astype(np.uint8)
    faint, clear = of_pixels(200 + 15 * squares), of_pixels(200 + 16 * squares)
    assert faint.sketch is None and clear.sketch is not None  # grey SD 7.5 and 8
    assert np.array(Fingerprints([faint]).match([faint, clear])).tolist() == [[True, False], [False, False]]


def test_drawn_stripes_and_discs_are_not_all_alike():
    y, x = np.indices((128, 128)) - 63.5
    shapes = [np.sin(x / period) > 0 for period in (1, 2, 3, 5)] + [np.hypot(x, y) < radius for radius in (20, 30, 45)]
    prints = [of_pixels(np.dstack([shape * np.uint8(200)] * 3)) for shape in shapes]
    for at, one in enumerate(prints):
        assert not np.any(Fingerprints(prints[:at] + prints[at + 1 :]).match([one]))


def near(sketch, distance, rng):
    flipped = bits(sketch)
    flipped[rng.sample(range(512), distance)] ^= 1
    return Fingerprint(rng.randbytes(32), np.packbits(flipped).tobytes())


def test_the_index_finds_near_sketches_among_many_and_no_far_one():
    rng = random.Random(0)
    held = [Fingerprint(rng.randbytes(32), rng.randbytes(64)) for _ in range(20_000)]
    index = Fingerprints(held)
    assert index.match([near(one.sketch, 50, rng) for one in held[:300]]).alike.all()
    assert not index.match([near(one.sketch, of_files.MAX_DISTANCE + 1, rng) for one in held[:300]]).alike.any()


def test_a_crowd_of_near_twins_does_not_hide_another_match():
    rng = random.Random(0)
    crowd, loner = rng.randbytes(64), rng.randbytes(64)
    half_like_the_crowd = loner[:32] + crowd[32:]
    index = Fingerprints([near(crowd, 2, rng) for _ in range(3000)] + [near(half_like_the_crowd, 0, rng)])
    asked = [near(crowd, 2, rng) for _ in range(60)] + [near(half_like_the_crowd, 9, rng), near(loner, 0, rng)]
    assert index.match(asked).alike.tolist() == [True] * 61 + [False]

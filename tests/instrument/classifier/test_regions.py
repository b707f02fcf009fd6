"""Resampling and cropping, and the call of a region."""

import numpy as np
import pytest

from instrument.colour.recolour import tinted
from instrument.tiles.crops import crops
from ledger.errors import InputError
from support.classifier import CLASSES, SIZE, read_rows, save, tile


def boxes(height, width, mpp=0.5):
    found = crops(np.zeros((height, width, 3), np.uint8), mpp, tile_size=224, model_mpp=0.5)
    return [(crop.x, crop.y, crop.width, crop.height) for crop in found], {crop.rgb.shape[:2] for crop in found}


def mosaic(pieces):
    return np.vstack([np.hstack(pieces[:2]), np.hstack(pieces[2:])])


def test_a_512_px_region_gives_four_224_px_crops():
    assert boxes(512, 512) == ([(x, y, 224, 224) for y in (32, 256) for x in (32, 256)], {(224, 224)})


def test_an_image_under_twice_the_tile_size_is_read_whole():
    assert boxes(447, 447) == ([(0, 0, 447, 447)], {(447, 447)})
    assert len(boxes(448, 448)[0]) == 4


def test_a_strip_narrower_than_a_tile_is_cut_along_its_length():
    assert boxes(100, 448) == ([(0, 0, 224, 100), (224, 0, 224, 100)], {(100, 224)})


def test_resampling_comes_first_and_boxes_are_in_the_originals_pixels():
    assert boxes(512, 512, mpp=0.25) == ([(0, 0, 512, 512)], {(256, 256)})
    assert boxes(256, 256, mpp=1.0) == ([(x, y, 112, 112) for y in (16, 128) for x in (16, 128)], {(224, 224)})


def test_nearly_the_same_pixel_size_is_not_resampled():
    assert boxes(150, 150, mpp=0.495)[1] == {(150, 150)}


@pytest.mark.parametrize(
    ("side", "mpp", "message"), [(100, 353, "353"), (100, np.nan, "nan"), (4000, 8, "over the limit")]
)
def test_an_implausible_scale_is_refused_at_once(side, mpp, message):
    with pytest.raises(InputError, match=message):
        boxes(side, side, mpp)


def test_a_regions_call_is_the_largest_mean_probability_and_the_commonest_route(model):
    pieces = [tile(CLASSES[1]), *(tinted(tile(CLASSES[0], seed), 0, 50) for seed in range(3))]
    alone = [model.call(piece) for piece in pieces]
    mean = {name: np.mean([call.probabilities[name] for call in alone]) for name in CLASSES}
    region = model.call(mosaic(pieces))
    assert [crop.route for crop in region.crops] == ["standard", "orange", "orange", "orange"]
    assert region.probabilities == pytest.approx(mean)
    assert (region.label, region.route) == (max(mean, key=mean.get), "orange")


def test_a_region_at_another_pixel_size_is_called_as_at_the_models(model):
    region = mosaic([tile(CLASSES[1], seed) for seed in range(4)])
    call = model.call(region.repeat(2, axis=0).repeat(2, axis=1), mpp=0.25)
    assert (call.label, len(call.crops)) == (CLASSES[1], 4)


def test_predict_writes_regions_crops_and_a_summary_by_group(cli, model_file):
    save(mosaic([tile(CLASSES[0], seed) for seed in range(4)]), "in/p1_a.png")
    save(mosaic([tinted(tile(CLASSES[1]), 0, 50), *(tile(CLASSES[1], seed) for seed in range(3))]), "in/p2_a.png")
    outputs = ["-o", "calls.csv", "--crops", "crops.csv", "--summary", "groups.csv"]
    cli("instrument", "predict", "in", "--model", model_file, "--groups", r"p\d", *outputs)
    assert [(row["label"], row["route"]) for row in read_rows("calls.csv")] == [(c, "standard") for c in CLASSES[:2]]
    corners = [(int(row["x"]), int(row["y"])) for row in read_rows("crops.csv")]
    assert corners == [(0, 0), (SIZE, 0), (0, SIZE), (SIZE, SIZE)] * 2
    summary = [(row["group"], row[CLASSES[1]], row["orange_rate"]) for row in read_rows("groups.csv")]
    assert summary == [("p1", "0", "0.0"), ("p2", "1", "0.25"), ("(all)", "1", "0.125")]


@pytest.mark.parametrize("level", [243, 230, 225])
def test_glass_does_not_outvote_tissue_in_a_model_that_never_saw_any(model, level):
    glass = np.full((SIZE, SIZE, 3), level, np.uint8)
    assert model.call(mosaic([tile(), *[glass] * 3])).probabilities == model.call(tile()).probabilities
    with pytest.raises(InputError, match="blank"):
        model.call(mosaic([glass] * 4))


def test_a_tile_that_shrinks_too_far_is_told_why(model):
    with pytest.raises(InputError, match=r"at 0\.25 µm a pixel, the image shrinks to 50 × 50 px.*--mpp"):
        model.call(tile(size=100), 0.25)

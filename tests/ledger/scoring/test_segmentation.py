"""Mask files, and the figures of a pair of masks."""

import io
import zlib

import imagecodecs
import nrrd
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.spatial.distance import cdist

from ledger.errors import UsageError
from ledger.images import masks
from ledger.images.masks import IGNORED, MaskValues, written
from ledger.scoring.disclosure import Disclosure
from ledger.scoring.intervals import Units
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.tasks.segmentation import Segmentation, compare
from support.scoring import result_of

VALUES = np.arange(35, dtype="uint16").reshape(5, 7) % 3


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def png(image):
    return "a.png", saved(lambda stream: image.save(stream, "PNG"))


def npy(values):
    return "a.npy", saved(lambda stream: np.save(stream, values))


def with_palette():
    image = Image.fromarray(VALUES.astype("uint8"))
    image.putpalette([255, 255, 255, 0, 0, 0, 9, 0, 0])
    return image


GREY = Image.fromarray(VALUES.astype("uint8"))
FORMS = {
    "16 bits": (png(Image.fromarray(VALUES * 256)), VALUES * 256),
    "one bit": (png(Image.fromarray(VALUES > 0)), VALUES > 0),
    "a palette whose background is white": (png(with_palette()), VALUES),
    "opaque colour": (png(GREY.convert("RGBA")), VALUES),
    "16-bit colour": (("a.png", imagecodecs.png_encode(np.stack([VALUES] * 3, -1))), VALUES),
    "a stack": (("a.TIF", saved(lambda stream: tifffile.imwrite(stream, np.stack([VALUES] * 6)))), [VALUES] * 6),
    "floats with a channel": (npy(VALUES[None] * 1.0), VALUES),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_is_read_as_its_numbers(form):
    file, values = FORMS[form]
    assert np.array_equal(masks.decode(*file).values, values)


@pytest.mark.parametrize(
    "file, said",
    [
        (npy(VALUES - 1.0), "negative"),
        (npy(VALUES * np.nan), "not finite"),
        (npy(np.ones((2, 2, 2, 2))), "neither"),
        (npy(np.array([{}])), "damaged"),
        (("a.jpg", b""), "not a PNG"),
        (png(Image.merge("LA", [Image.new("L", GREY.size), GREY])), "transparency"),
    ],
)
def test_anything_else_is_refused(file, said):
    with pytest.raises(masks.MaskError, match=said):
        masks.decode(*file)


def edge(mask):
    """The pixels with a neighbour that is outside the mask or the image."""
    padded = np.pad(mask, 1)
    inner = np.all([np.roll(padded, step, axis) for axis in range(mask.ndim) for step in (1, -1)], axis=0)
    return np.argwhere(padded & ~inner)


@pytest.mark.parametrize("shape, spacing", [((20, 30), (1, 1)), ((9, 12, 7), (0.5, 0.8, 3))])
def test_figures_are_those_of_their_definitions(shape, spacing):
    random = np.random.default_rng(0)
    truth = random.random(shape) < 0.8
    truth[:4] = False
    call = random.random(shape) < 0.1
    distances = cdist(edge(truth) * spacing, edge(call) * spacing)
    hd95 = max(np.percentile(distances.min(axis), 95) for axis in (0, 1))
    both = (truth & call).sum()
    expected = (2 * both / (truth.sum() + call.sum()), both / (truth | call).sum(), hd95)
    assert compare(truth, call, spacing) == pytest.approx(expected)


def test_two_empty_masks_are_left_out_unless_the_plan_is_from_before_format_3():
    empty, full = (masks.pack(*npy(np.full((3, 4), value))) for value in (0, 1))
    pairs = ([empty, empty, full], {"mask": [empty, full, empty]})
    scores = Segmentation().outcomes(*pairs, ScoringSettings(3))
    assert np.isnan(scores.whole[0]).all() and scores.whole[1:].tolist() == [[0, 0, 5], [0, 0, 5]]
    assert scores.plots(Disclosure([None] * 3), Units([None] * 3)) == []
    assert Segmentation().outcomes(*pairs, ScoringSettings(3, former_metrics=True)).whole[0].tolist() == [1, 1, 0]


def test_a_model_that_finds_nothing_has_no_dice_where_most_masks_are_empty():
    empty, full = (masks.pack(*npy(np.full((3, 4), value))) for value in (0, 1))
    found = result_of("segmentation", [full] * 10 + [empty] * 90, {"mask": [empty] * 100}).estimates()
    assert (found["dice"]["value"], found["empty_specificity"]["value"]) == (0, 1)
    assert result_of("segmentation", [empty] * 20, {"mask": [empty] * 20}).summary()["dice"] is None


def test_colours_are_told_apart_except_in_a_set_from_before_format_3():
    file = png(Image.fromarray(np.array([[[0, 0, 0], [255, 0, 0], [0, 255, 0], [7, 7, 7]]] * 2, "uint8")))
    assert [written(value) for value in masks.decode(*file).values[0].tolist()] == ["0", "#ff0000", "#00ff00", "7"]
    assert masks.decode(*file, as_formerly=True).values[0].tolist() == [0, 255, 255, 7]


@pytest.mark.parametrize(
    "given",
    [
        "1=core, 2=rim,4=Core,255=ignore,0=background",
        "core=1,rim=2,core=4,Ignore=255",
        {1: "core", 2: "rim", 4: "core", "#ffffff": "ignore"},
    ],
)
def test_mask_values_name_classes_background_and_what_to_ignore(given):
    meaning = MaskValues.stated(given)
    assert meaning.classes == ["core", "rim"]
    assert meaning.numbered(np.array([0, 1, 2, 4, 255], "uint8")).tolist() == [0, 1, 2, 1, IGNORED]


@pytest.mark.parametrize("given", ["liver", "1=a,1=b", "1=", "a=b", "-1=a", "255=ignore", "1=a=b"])
def test_miswritten_mask_values_are_refused(given):
    with pytest.raises(UsageError, match="as in --mask-values"):
        MaskValues.stated(given)


def metaimage(values, more="", data=None):
    sizes = " ".join(map(str, values.shape[::-1]))
    head = f"NDims = {values.ndim}\nDimSize = {sizes}\nElementType = MET_USHORT\n{more}ElementDataFile = LOCAL\n"
    return "a.mha", head.encode() + (data or values.astype("<u2").tobytes())


def nrrd_file(values, **header):
    header = {key.replace("_", " "): value for key, value in header.items()}
    return "a.nrrd", saved(lambda stream: nrrd.write(stream, values, header, index_order="C"))


def test_one_volume_is_the_same_as_nifti_nrrd_and_metaimage():
    nibabel = pytest.importorskip("nibabel")
    values = np.arange(24, dtype="uint16").reshape(2, 3, 4)
    affine = np.array([[0, 2, 0, -5], [-0.5, 0, 0, -6], [0, 0, 3, 7], [0, 0, 0, 1]])
    image = masks.decode("a.nii", nibabel.Nifti1Image(values.T, affine).to_bytes())
    place = "TransformMatrix = 0 1 0 -1 0 0 0 0 1\nOffset = 5 6 7\nElementSpacing = 0.5 2 3\n"
    in_lps = {"space_directions": [[0, 0.5, 0], [-2, 0, 0], [0, 0, 3]], "space_origin": [5, 6, 7]}
    for file in (
        metaimage(values, place),
        metaimage(values, place + "CompressedData = True\n", zlib.compress(values.tobytes())),
        metaimage(values, place + "BinaryDataByteOrderMSB = True\n", values.astype(">u2").tobytes()),
        *(nrrd_file(values, space="LPS", encoding=each, **in_lps) for each in ("raw", "gzip", "bzip2", "ascii")),
        nrrd_file(values, space="RAS", space_directions=affine[:3, :3].T, space_origin=affine[:3, 3]),
    ):
        mask = masks.decode(*file)
        assert np.array_equal(mask.values, values)
        turned = mask.laid_on(image.grid)
        assert np.array_equal(turned.values, image.values) and turned.spacing == image.spacing == (0.5, 2, 3)


def test_no_header_can_name_another_file(tmp_path):
    other = tmp_path / "voxels.raw"
    other.write_bytes(bytes(70))
    name, data = metaimage(VALUES)
    detached = f"NRRD0004\ntype: uint8\ndimension: 2\nsizes: 7 10\nencoding: raw\ndata file: {other}\n\n"
    for file in ((name, data.replace(b"LOCAL", bytes(other))), ("a.nrrd", detached.encode())):
        with pytest.raises(masks.MaskError, match="another file"):
            masks.decode(*file)


@pytest.mark.parametrize("kind", ["uint8", "int16"])
def test_labels_that_a_nifti_header_scales_are_whole_numbers_and_probabilities_are_not(kind):
    nibabel = pytest.importorskip("nibabel")
    assert np.array_equal(
        masks.decode("a.nii", nibabel.Nifti1Image(VALUES * 1.0, np.eye(4), dtype=kind).to_bytes()).values, VALUES
    )
    with pytest.raises(masks.MaskError, match="fractions"):
        masks.decode("a.nii", nibabel.Nifti1Image(VALUES * 0.45, np.eye(4), dtype=kind).to_bytes())


@pytest.mark.parametrize("turn", [[[0, -1], [1, -1], [2, 1]], [[1, 1], [2, -1], [0, 1]], [[2, 1], [1, 1], [0, -1]]])
def test_a_called_mask_is_turned_only_if_its_header_says_so(turn):
    nibabel = pytest.importorskip("nibabel")
    values = np.random.default_rng(0).integers(0, 2, (4, 4, 4), "uint8")
    truth = nibabel.Nifti1Image(values, nibabel.affines.from_matvec(np.diag([-0.7, -0.7, 3]), [120, 95, -300]))
    calls = [truth.as_reoriented(np.array(turn)), nibabel.Nifti1Image(values, np.eye(4))]
    target, *packed = (masks.pack("a.nii", image.to_bytes()) for image in (truth, *calls))
    scores = Segmentation().outcomes([target] * 2, {"mask": packed}, ScoringSettings(2, []))
    assert scores.whole.tolist() == [[1, 1, 0]] * 2
    for call in packed:
        for file in masks.turned_pair(target, call):  # as a scorer gets them
            assert np.array_equal(masks.decode(file["name"], masks.unpack(file)).values, values)


def test_a_set_from_before_format_3_keeps_the_meaning_of_its_values():
    values = np.array([0, 1, 2, 255])
    assert ScoringSettings(1, mask_values=None).mask_meaning.numbered(values).tolist() == [0, 1, 1, 1]
    assert ScoringSettings(1, ["b", "a"], mask_values=None).mask_meaning.numbered(values[:3]).tolist() == [0, 1, 2]

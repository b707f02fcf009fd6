"""A model on disk: a zip of ``model.json``, plain ``.npy`` arrays and the training fingerprints. No pickle."""

import dataclasses
import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from instrument import fields
from instrument.classifier.familiarity import Cuts, Familiarity, KnownTiles, Rescue, Spread
from instrument.classifier.own_gates import OwnGate
from instrument.classifier.parts import PERCENTILES, ModelParts, SlideRisk, main_summaries, mean_summaries
from instrument.classifier.readout import Logistic, Readout, Trees
from instrument.classifier.settings import Settings
from instrument.colour.gates import Gates
from instrument.colour.macenko import Stains
from instrument.colour.recolour import STEPS, Palette
from ledger import Fingerprints, toolkit
from ledger.errors import InputError, LedgerError
from ledger.toolkit import some

VERSION = 3
HEADER = "model.json"
FINGERPRINTS = "training.fingerprints"
MOST_BYTES = 2**31
"""Of a model's members, unpacked."""
MOST_CENTRES = 1000
"""Of all its known tiles together. An adaptation draws hundreds of rows about each."""
_DAMAGE = (toolkit.ZipError, KeyError, OSError, LedgerError)


_PositiveInt = Annotated[int, msgspec.Meta(gt=0)]


class _Kind(msgspec.Struct):
    """What every version's header has."""

    format: Literal["instrument-model"]
    version: int


class _ReadoutHeader(msgspec.Struct):
    temperature: Annotated[float, msgspec.Meta(gt=0)]
    has_trees: bool


class _Header(_Kind, kw_only=True):
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    class_counts: tuple[_PositiveInt, ...]
    fields: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    robust_fields: tuple[str, ...]
    readouts: dict[str, _ReadoutHeader]
    familiarity_fields: tuple[str, ...]
    cuts: Cuts | None
    further_cuts: tuple[Cuts, ...] = ()
    rescue_distance: float | None = None
    tile_size: _PositiveInt
    mpp: float
    settings: Settings
    fitted_gates: Gates
    lab_book_gates: Gates
    knows_glass: bool
    training_digest: str
    group_tags: tuple[str, ...]
    grouped: bool
    group_salt: str | None = None
    own_gates: tuple[OwnGate, ...] = ()
    risk: SlideRisk | None = None


def write(model: ModelParts, path: Path) -> None:
    """Write a model file. It records no time, owner or path, so the same model gives the same bytes."""
    with toolkit.replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in _members(model):
            member = zipfile.ZipInfo(name)
            member.create_system = 3
            member.external_attr = 0o644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


def is_model(path: Path) -> bool:
    """True if a file begins as a model does. A truncated model counts, so that ``read`` can say what is wrong."""
    with path.open("rb") as stream:
        start = stream.read(30 + len(HEADER))
    return start.startswith(b"PK\x03\x04") and start[30:] == HEADER.encode()


def read(path: Path) -> ModelParts:
    """Read a model file, and check every array's shape and range.

    Raises:
        InputError: If the file is missing or damaged, or needs a later release.
    """
    if not path.is_file():
        raise InputError(f"there is no model file at {path}. Check the path, or make one with `instrument fit`.")
    if not is_model(path):
        raise InputError(f"{path} is not a model file, or is damaged. Give a file that `instrument fit` wrote.")
    try:
        with toolkit.reading_ours(path, MOST_BYTES, compressed=True) as archive:
            version = msgspec.json.decode(archive.read(HEADER), type=_Kind).version
            model = _model(archive, _header(archive, version)) if 1 <= version <= VERSION else None
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({_cause(error)}). Copy it or fit it again.") from error
    if model is None:
        raise InputError(
            f"{path} has model format {version}, and this release reads up to {VERSION}. Upgrade look-ledger."
        )
    tested = tuple(test.field for gate in model.own_gates for test in gate.tests)
    needed = dict.fromkeys(model.fields + tested + (model.familiarity.fields if model.familiarity else ()))
    if unknown := [name for name in needed if name not in fields.KNOWN]:
        raise InputError(
            f"{path} needs fields that this release does not measure: {some(unknown)}. "
            "Upgrade look-ledger, or fit the model again."
        )
    return model


def _members(model: ModelParts) -> Iterator[tuple[str, bytes]]:
    readouts = {name: each for name, each in (("main", model.readout), ("robust", model.robust)) if each}
    familiarity = model.familiarity
    known = familiarity.known if familiarity else ()
    rescue = familiarity.rescue if familiarity else None
    header = _Header(
        format="instrument-model",
        version=VERSION,
        classes=model.classes,
        class_counts=model.class_counts,
        fields=model.fields,
        robust_fields=model.robust.fields if model.robust else (),
        readouts={
            name: _ReadoutHeader(temperature=readout.temperature, has_trees=readout.trees is not None)
            for name, readout in readouts.items()
        },
        familiarity_fields=familiarity.fields if familiarity else (),
        cuts=known[0].cuts if known else None,
        further_cuts=tuple(each.cuts for each in known[1:]),
        rescue_distance=rescue.far if rescue else None,
        tile_size=model.tile_size,
        mpp=model.mpp,
        settings=model.settings,
        fitted_gates=model.fitted_gates,
        lab_book_gates=model.lab_book_gates,
        knows_glass=model.knows_glass,
        training_digest=model.training.digest,
        group_tags=tuple(sorted(model.group_tags)),
        grouped=model.grouped,
        group_salt=model.group_salt,
        own_gates=model.own_gates,
        risk=model.risk,
    )
    yield HEADER, msgspec.json.format(msgspec.json.encode(header, enc_hook=lambda number: number.item()), indent=1)
    yield FINGERPRINTS, model.training.to_bytes()
    arrays = {"changes": model.changes, "ranges": model.ranges}
    parts: dict[str, Any] = {"palette": model.palette, "target": model.target}
    for name, readout in readouts.items():
        parts |= {f"{name}.logistic": readout.logistic, f"{name}.trees": readout.trees}
    if familiarity:
        parts["detector"] = familiarity.detector
        parts |= {_spread_name(number): each.spread for number, each in enumerate(known)}
    if rescue:
        parts |= {"rescue.detector": rescue.detector, "rescue.spread": rescue.spread}
    for prefix, part in parts.items():
        if part is not None:
            arrays |= {f"{prefix}.{array.name}": getattr(part, array.name) for array in dataclasses.fields(part)}
    for name, array in arrays.items():
        content = io.BytesIO()
        np.save(content, np.ascontiguousarray(array), allow_pickle=False)
        yield f"{name}.npy", content.getvalue()


def _header(archive: zipfile.ZipFile, version: int) -> _Header:
    """The header in today's form. A model of format 1 is uncalibrated, has trees, and never abstains."""
    text = archive.read(HEADER)
    if version > 1:
        return msgspec.json.decode(text, type=_Header)
    readouts = {name: {"temperature": 1.0, "has_trees": True} for name in ("main", "robust")}
    added: dict[str, object] = {"readouts": readouts, "familiarity_fields": [], "cuts": None}
    header = msgspec.convert(msgspec.json.decode(text) | added, _Header)
    header.settings = dataclasses.replace(header.settings, abstain=False, plain_macenko=header.settings.macenko)
    header.fitted_gates = dataclasses.replace(header.fitted_gates, step=1)
    header.lab_book_gates = dataclasses.replace(header.lab_book_gates, step=1)
    return header


def _model(archive: zipfile.ZipFile, header: _Header) -> ModelParts:
    classes = len(header.classes)
    width = len(header.fields)
    _require(len(set(header.classes)) == len(header.class_counts) == classes, "its classes do not add up")
    _require(set(header.robust_fields) <= set(header.fields), "its robust fields are not among its fields")
    _require(min(header.fitted_gates.step, header.lab_book_gates.step) > 0, "a gate's step is not positive")
    if header.risk is not None:
        summaries = main_summaries(header.classes) + mean_summaries(header.classes)
        _require(header.risk.summary in summaries, f"its risk, {header.risk.summary}, is not one of its summaries")
    fields.check_mpp(header.mpp)
    training = Fingerprints.from_bytes(archive.read(FINGERPRINTS))
    _require(training.digest == header.training_digest, "its training fingerprints do not match their digest")
    return ModelParts(
        classes=header.classes,
        tile_size=header.tile_size,
        mpp=header.mpp,
        settings=header.settings,
        readout=_readout(archive, header, "main", header.fields),
        robust=_readout(archive, header, "robust", header.robust_fields) if header.robust_fields else None,
        familiarity=_familiarity(archive, header),
        fitted_gates=header.fitted_gates,
        lab_book_gates=header.lab_book_gates,
        palette=Palette(_array(archive, "palette.colours", (STEPS, 3), "u1"), _array(archive, "palette.centre", (2,))),
        target=Stains(_array(archive, "target.vectors", (2, 3)), _array(archive, "target.strengths", (2,))),
        changes=_array(archive, "changes", (width,)),
        ranges=_array(archive, "ranges", (classes, len(PERCENTILES), width)),
        class_counts=header.class_counts,
        knows_glass=header.knows_glass,
        training=training,
        group_tags=frozenset(header.group_tags),
        grouped=header.grouped,
        group_salt=header.group_salt,
        own_gates=header.own_gates,
        risk=header.risk,
    )


def _readout(archive: zipfile.ZipFile, header: _Header, name: str, names: tuple[str, ...]) -> Readout:
    classes = len(header.classes)
    width = len(names)
    logistic = Logistic(
        **{part: _array(archive, f"{name}.logistic.{part}", (width,)) for part in ("low", "high", "mean", "scale")},
        weights=_array(archive, f"{name}.logistic.weights", (classes, width)),
        bias=_array(archive, f"{name}.logistic.bias", (classes,)),
    )
    _require((logistic.scale > 0).all(), "a field's scale is not positive")
    trees = _trees(archive, f"{name}.trees", classes, width) if header.readouts[name].has_trees else None
    return Readout(names, logistic, header.readouts[name].temperature, trees)


def _spread_name(number: int) -> str:
    return f"spread{number or ''}"


def _familiarity(archive: zipfile.ZipFile, header: _Header) -> Familiarity | None:
    if header.cuts is None:
        return None
    width = len(header.familiarity_fields)
    known = tuple(
        KnownTiles(_spread(archive, _spread_name(number), width), cuts)
        for number, cuts in enumerate([header.cuts, *header.further_cuts])
    )
    _require(sum(len(each.spread.centres) for each in known) <= MOST_CENTRES, f"it has over {MOST_CENTRES:,} centres")
    rescue = None
    if header.rescue_distance is not None:
        detector = _trees(archive, "rescue.detector", 2, width)
        rescue = Rescue(detector, _spread(archive, "rescue.spread", width), header.rescue_distance)
    return Familiarity(header.familiarity_fields, _trees(archive, "detector", 2, width), known, rescue)


def _spread(archive: zipfile.ZipFile, name: str, width: int) -> Spread:
    spread = Spread(
        centres=_array(archive, f"{name}.centres", (0, width)),
        scale=_array(archive, f"{name}.scale", (width,)),
        whitening=_array(archive, f"{name}.whitening", (width, width)),
    )
    _require((spread.scale > 0).all(), "a field's scale is not positive")
    _require(not np.triu(spread.whitening, 1).any(), f"{name}.whitening is not triangular")
    return spread


def _trees(archive: zipfile.ZipFile, name: str, classes: int, width: int) -> Trees:
    def indices(part: str, shape: tuple[int, ...] | None, limit: int) -> NDArray[np.int32]:
        array = _array(archive, f"{name}.{part}", shape, "<i4")
        _require(((array >= 0) & (array < limit)).all(), f"{name}.{part} points outside its array")
        return array

    value = _array(archive, f"{name}.value", None)
    roots = indices("roots", None, len(value))
    trees = Trees(
        bias=_array(archive, f"{name}.bias", (classes,)),
        roots=roots,
        votes_for=indices("votes_for", roots.shape, classes),
        field=indices("field", value.shape, width),
        threshold=_array(archive, f"{name}.threshold", value.shape),
        left=indices("left", value.shape, len(value)),
        right=indices("right", value.shape, len(value)),
        value=value,
    )
    _require((np.minimum(trees.left, trees.right) >= np.arange(len(value))).all(), "a tree has a loop")
    return trees


def _array(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...] | None, dtype: str = "<f8") -> NDArray[Any]:
    """One member, of the given shape or else of any length. A table of 0 rows stands for one of any number.

    Its own header is checked before memory is taken.
    """
    content = io.BytesIO(archive.read(f"{name}.npy"))
    np.lib.format.read_magic(content)
    found, by_column, found_dtype = np.lib.format.read_array_header_1_0(content)
    wanted = shape or (math.prod(found),)
    if wanted[0] == 0 and len(found) == len(wanted) > 1 and found[0] > 0:
        wanted = (found[0], *wanted[1:])
    _require((found, by_column, found_dtype) == (wanted, False, np.dtype(dtype)), f"{name} has the wrong shape or type")
    array = np.frombuffer(content.read(), dtype).reshape(wanted)
    _require(np.isfinite(array).all(), f"{name} holds a value that is not a number")
    return array


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _cause(error: Exception) -> str:
    if isinstance(error.__cause__, msgspec.DecodeError):
        return f"{HEADER}: {error}"
    return str(error).strip('".')

"""Contact sheets: rows of tiles chosen by class, call, route or group, shown raw or recoloured."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from instrument.classifier.model import UNFAMILIAR, Model, as_model, route_name
from instrument.classifier.prediction import each_call, find_images
from instrument.classifier.readings import RAW, TREATMENTS, treated
from instrument.classifier.training_set import Remark
from instrument.colour.gates import GATES
from instrument.colour.spaces import Pixels
from instrument.output.destinations import SOFTWARE, check_destinations
from instrument.tiles.job import Unreadable
from instrument.tiles.pixel_size import pixel_size_or
from instrument.tiles.tile import read_tile
from ledger import toolkit
from ledger.errors import InputError, UsageError
from ledger.toolkit import ImageError, Sample, count, read_columns, some

KEYS = ("label", "call", "route", "group")
MOST_ROWS = 100
MOST_A_ROW = 40
_SIDE = 150
_GAP = 6
_TITLE = 26
_CAPTION = 30

TileFacts = dict[str, str | None]
"""A tile's label, call, route and group."""


@dataclass(frozen=True)
class SheetRow:
    """One row of a contact sheet.

    Attributes:
        wanted: What its tiles were chosen by, such as ``{"label": "MUS"}``.
        view: How they are shown: raw, rank, tint or macenko.
        matches: How many tiles fit ``wanted``.
        files: The tiles that were drawn, from left to right.
    """

    wanted: dict[str, str]
    view: str
    matches: int
    files: list[str]

    @property
    def title(self) -> str:
        """The heading that stands above the row."""
        chosen = ", ".join(f"{key} {value}" for key, value in self.wanted.items()) or "all tiles"
        return f"{chosen} ({self.view}): {len(self.files):,} of {self.matches:,}"


def draw_sheet(
    folder: str | Path,
    output: str | Path,
    rows: str | Sequence[str] = (),
    *,
    model: Model | str | Path | None = None,
    calls: str | Path | None = None,
    views: str | Sequence[str] = RAW,
    per_row: int = 8,
    labels: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    groups: str | None = None,
    mpp: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    remark: Remark = lambda note: None,
) -> list[SheetRow]:
    """Draw a contact sheet: rows of tiles chosen by label, call, route or group.

    Args:
        folder: A folder of open tiles.
        output: The PNG file to write.
        rows: The tiles of each row, such as ``"label=MUS,call=MUC"``. By default, each class gets a row.
        model: The model, or its file, that gives the calls and the recoloured views. By default, the built-in model.
        calls: A CSV file from ``predict`` or ``cv``, to take the calls and routes from instead.
        views: The ways to draw each row: some of raw, rank, tint and macenko.
        per_row: The most tiles in a row.
        labels: A label file. By default, the subfolders give the labels.
        columns: The label file's own headers, as in ``{"file": "path"}``.
        encoding: The encoding of the tables, if it is not UTF-8.
        groups: A regular expression that finds the slide or patient in a file's name.
        mpp: Micrometres per pixel. By default as recorded, or else the model's.
        seed: Fixes the random draw.
        jobs: How many processes work. By default, one for each core.
        remark: Called with each note for the user.

    Returns:
        The rows, from top to bottom.

    Raises:
        UsageError: If a row or a view cannot be understood, or there would be too many.
        InputError: If a row names a label, call, route or group that does not exist.
        RefusedError: If an image is sealed.
    """
    rows = [rows] if isinstance(rows, str) else rows
    views = [views] if isinstance(views, str) else views
    _check_request(views, per_row)
    check_destinations([output], [folder, calls, labels, None if isinstance(model, Model) else model], (".png",))
    wanted = [_parse_row(row) for row in rows]
    loaded = cache(lambda: as_model(model))
    collection = find_images(folder, labels=labels, columns=columns, encoding=encoding, groups=groups)
    facts = {sample: _own_facts(sample, labels is None) for sample in collection.samples}
    for note in collection.notes:
        remark(note)
    if calls is not None:
        _add_written_calls(facts, Path(calls), collection.folder, encoding, remark)
    elif model is not None or any(row.keys() & {"call", "route"} for row in wanted):
        _add_calls(facts, loaded(), pixel_size_or(loaded().mpp, collection, mpp, labels), jobs, remark)
    wanted = wanted or [{"label": name} for name in _values(facts, "label")] or [{}]
    if len(wanted) * len(views) > MOST_ROWS:
        raise UsageError(f"the sheet would have more than {MOST_ROWS} rows. Choose some with --row.")
    _check_values(wanted, facts)

    drawn = []
    strips = []
    for row in wanted:
        matches = [sample for sample, known in facts.items() if row.items() <= known.items()]
        chosen = _readable(random.Random(seed).sample(matches, min(per_row, len(matches))), remark)
        pictures = list(chosen.values())
        for view in views:
            drawn.append(SheetRow(row, view, len(matches), [sample.name for sample in chosen]))
            shown = pictures if view == RAW else [treated(rgb, view, loaded())[0] for rgb in pictures]
            strips.append(_strip(drawn[-1].title, shown, [_caption(facts[sample]) for sample in chosen], per_row))
    _write(strips, Path(output))
    return drawn


def _check_request(views: Sequence[str], per_row: int) -> None:
    if not views or set(views) - {RAW, *TREATMENTS}:
        raise UsageError(f"--views takes some of raw, {', '.join(TREATMENTS)}, with commas between them.")
    if not 1 <= per_row <= MOST_A_ROW:
        raise UsageError(f"--per-row is {per_row}. Give 1 to {MOST_A_ROW}.")


def _parse_row(text: str) -> dict[str, str]:
    row: dict[str, str] = {}
    for condition in text.split(","):
        key, _, value = (part.strip() for part in condition.partition("="))
        if key.lower() not in KEYS or key.lower() in row or not value:
            raise UsageError(f"--row cannot use {condition!r}. Choose by {', '.join(KEYS)}, as in label=MUS,call=MUC.")
        row[key.lower()] = value
    return row


def _own_facts(sample: Sample, by_subfolder: bool) -> TileFacts:
    subfolder, slash, _ = sample.name.partition("/")
    label = subfolder if by_subfolder and slash else sample.label
    return {"label": label, "group": sample.group, "call": None, "route": None}


def _add_calls(
    facts: dict[Sample, TileFacts], model: Model, mpp: float | None, jobs: int | None, remark: Remark
) -> None:
    for sample, call in each_call(model, list(facts), mpp, jobs=jobs, cache=True):
        if isinstance(call, Unreadable):
            remark(f"Left out {call}")
            del facts[sample]
        else:
            facts[sample] |= {"call": call.label or UNFAMILIAR, "route": call.route}


def _add_written_calls(
    facts: dict[Sample, TileFacts], path: Path, folder: Path, encoding: str | None, remark: Remark
) -> None:
    table = read_columns(path, ["file", "label"], encoding=encoding)
    for note in table.notes:
        remark(note)
    written = {row["file"]: row for row in table.rows}
    for sample, known in facts.items():
        # `cv` on several folders puts each file's folder in front of its name.
        if row := written.get(sample.name) or written.get(f"{folder.as_posix()}/{sample.name}"):
            called = row["label"] or (UNFAMILIAR if row.get("guess") else "")
            known |= {"call": called, "route": row.get("route"), "group": sample.group or row.get("group")}
            known["label"] = sample.label or row.get("truth") or known["label"]
    if not _values(facts, "call"):
        raise InputError(f"{path} holds no call for a file of {folder}. Give the folder that the calls were made on.")


def _values(facts: dict[Sample, TileFacts], key: str) -> list[str]:
    return sorted({value for known in facts.values() if (value := known[key])})


def _check_values(wanted: list[dict[str, str]], facts: dict[Sample, TileFacts]) -> None:
    """Refuse a value that no tile could have. A row of known values may still be empty, which is worth seeing."""
    possible = {key: _values(facts, key) for key in KEYS}
    possible["call"] = sorted({*possible["call"], *possible["label"]})
    usual_routes = [route_name(gate, refused) for refused in (False, True) for gate in (None, *GATES)]
    possible["route"] = list(dict.fromkeys(usual_routes + possible["route"]))
    for key, value in (condition for row in wanted for condition in row.items()):
        if value not in possible[key]:
            choices = f"Choose from {some(possible[key], 12)}." if possible[key] else "Give --groups or --labels."
            raise InputError(f"none of the {count(len(facts), 'tile')} has the {key} {value}. {choices}")


def _readable(samples: list[Sample], remark: Remark) -> dict[Sample, Pixels]:
    pictures = {}
    for sample in samples:
        try:
            pictures[sample] = read_tile(sample.path)
        except ImageError as error:
            remark(f"Left out {error}")
    return pictures


def _caption(known: TileFacts) -> str:
    """Return the label and the call, with the group below. Long names are shortened to fit the tile."""
    label = known["label"] or ""
    call = _fitted(known["call"] or "", _SIDE / 2 if known["label"] else _SIDE)
    if label and call:
        call = f" → {call}"
    return f"{_fitted(label, _SIDE - _font(10).getlength(call))}{call}\n{_fitted(known['group'] or '', _SIDE)}"


def _fitted(text: str, width: float) -> str:
    shown = " ".join(text.split())[:_SIDE]
    while len(shown) > 1 and _font(10).getlength(shown) > width:
        shown = shown[:-2] + "…"
    return shown


def _strip(title: str, pictures: list[Pixels], captions: list[str], per_row: int) -> Image.Image:
    height = _TITLE + (_SIDE + _CAPTION if pictures else _GAP)
    strip = Image.new("RGB", (max(per_row, 4) * (_SIDE + _GAP) + _GAP, height), "white")
    pen = ImageDraw.Draw(strip)
    pen.text((_GAP, _GAP), " ".join(title.split()), "black", _font(14))
    for place, (rgb, caption) in enumerate(zip(pictures, captions, strict=True)):
        left = _GAP + place * (_SIDE + _GAP)
        strip.paste(ImageOps.pad(Image.fromarray(rgb), (_SIDE, _SIDE), color="white"), (left, _TITLE))
        pen.rectangle((left - 1, _TITLE - 1, left + _SIDE, _TITLE + _SIDE), outline="silver")
        pen.text((left, _TITLE + _SIDE + 3), caption, "dimgrey", _font(10), spacing=2)
    return strip


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Return matplotlib's font, since Pillow's own lacks accented letters."""
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", size)


def _write(strips: list[Image.Image], output: Path) -> None:
    sheet = Image.new("RGB", (strips[0].width, sum(strip.height for strip in strips)))
    top = 0
    for strip in strips:
        sheet.paste(strip, (0, top))
        top += strip.height
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", SOFTWARE)
    with toolkit.replacing(output) as stream:
        sheet.save(stream, "PNG", pnginfo=notes)

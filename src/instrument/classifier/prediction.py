"""Classify every image of a folder: a table of calls, and counts of calls and gates overall and by group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from instrument.classifier.model import Call, CropCall, Model, as_model, call_tile
from instrument.colour.gates import differs_greatly
from instrument.fields import check_mpp
from instrument.output.destinations import check_destinations
from instrument.tiles.batch import map_tiles
from instrument.tiles.folders import collect_images, one_image
from instrument.tiles.job import Unreadable
from instrument.tiles.pixel_size import pixel_size
from ledger.base import tables
from ledger.base.figures import percent
from ledger.base.wording import count, some
from ledger.data.samples import Collection, Sample
from ledger.data.sources import collect
from ledger.errors import InputError
from ledger.guard import in_look

NO_GROUP = "(none)"


@dataclass
class Tally:
    """Calls and routes count images. Gates count crops, which is what they look at."""

    calls: Counter[str] = field(default_factory=Counter)
    routes: Counter[str] = field(default_factory=Counter)
    gated: Counter[str] = field(default_factory=Counter)
    crops: int = 0

    def add(self, call: Call) -> None:
        self.calls[call.label] += 1
        self.routes[call.route] += 1
        self.gated.update(crop.gate for crop in call.crops if crop.gate)
        self.crops += len(call.crops)

    def rate(self, gate: str) -> float:
        return self.gated[gate] / self.crops

    def as_json(self, model: Model) -> dict[str, Any]:
        return {
            "images": self.calls.total(),
            "crops": self.crops,
            "calls": {name: self.calls[name] for name in model.classes},
            "routes": {route: self.routes[route] for route in model.routes},
            "gates": {
                gate: {
                    "flagged": self.gated[gate],
                    "rate": self.rate(gate),
                    "training_rate": rate,
                    "differs_greatly": differs_greatly(self.gated[gate], self.crops, rate),
                }
                for gate, rate in model.training_rates.items()
            },
        }


@dataclass
class Predictions:
    """What ``predict`` found."""

    model: Model
    notes: list[str]
    calls: dict[str, Call] = field(default_factory=dict)
    """By file. Empty where the calls went to an output file."""
    unreadable: list[Unreadable] = field(default_factory=list)
    """Paths are relative to the folder."""
    total: Tally = field(default_factory=Tally)
    groups: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def rows(self) -> list[list[object]]:
        """The table of calls, under ``call_header``, where it was kept in memory."""
        rows = [[name, *call_cells(call)] for name, call in self.calls.items()]
        rows += [[bad.path.as_posix(), *no_call_cells(self.model)] for bad in self.unreadable]
        return sorted(rows, key=lambda row: str(row[0]))

    def records(self) -> list[dict[str, object]]:
        return [dict(zip(call_header(self.model), row, strict=True)) for row in self.rows()]

    def as_json(self) -> dict[str, Any]:
        return self.total.as_json(self.model) | {
            "groups": {name: tally.as_json(self.model) for name, tally in sorted(self.groups.items())},
            "unreadable": [bad.to_json() for bad in self.unreadable],
            "notes": self.notes + self.gate_warnings(),
        }

    def gate_lines(self) -> list[str]:
        """Each gate's rate beside its training rate, and what the normaliser refused."""
        total = self.total
        tiles = count(total.crops, "tile" if total.crops == total.calls.total() else "crop")
        lines = [
            f"{gate.capitalize()} gate: {total.gated[gate]:,} of {tiles} ({percent(total.rate(gate), 2)}); "
            f"{percent(rate, 2)} in training."
            for gate, rate in self.model.training_rates.items()
        ] or ["The gates are off."]
        if refused := sum(n for route, n in total.routes.items() if route.startswith("unnormalised")):
            lines.append(f"The normaliser refused {count(refused, 'image')}: see the route `unnormalised`.")
        return lines

    def gate_warnings(self) -> list[str]:
        return [
            f"The {gate} gate flagged {percent(self.total.rate(gate), 2)} of these tiles, against {percent(rate, 2)} "
            "in training. Their colours differ greatly from the training set's: look at them with `instrument sheet`."
            for gate, rate in self.model.training_rates.items()
            if differs_greatly(self.total.gated[gate], self.total.crops, rate)
        ]

    def summary(self) -> tuple[list[str], list[list[object]]]:
        """A header, and a row for each group and one for all: images by call, and each gate's share of the crops."""
        classes, gates = self.model.classes, self.model.training_rates
        rows: list[list[object]] = [
            [name, tally.calls.total(), *(tally.calls[label] for label in classes), *map(tally.rate, gates)]
            for name, tally in [*sorted(self.groups.items()), ("(all)", self.total)]
        ]
        return ["group", "images", *classes, *(f"{gate}_rate" for gate in gates)], rows


def predict(
    folder: str | Path,
    model: Model | str | Path | None = None,
    output: str | Path | None = None,
    *,
    crops: str | Path | None = None,
    summary: str | Path | None = None,
    mpp: float | None = None,
    groups: str | None = None,
    labels: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
) -> Predictions:
    """Classify a folder's images, at any depth, or one image, into the CSV file ``output`` or else into memory.

    ``crops`` and ``summary`` name further CSV files. ``mpp`` is the images' pixel size: by default as recorded, or
    else the model's own. ``labels`` lists the files to read and may give their groups. An image that cannot be
    classified gets an empty label, and is listed in the result. If one is sealed, nothing is written.
    """
    check_destinations([output, crops, summary], [folder, labels, None if isinstance(model, Model) else model])
    model = as_model(model)
    collection = find_images(folder, labels=labels, columns=columns, encoding=encoding, groups=groups)
    mpp = pixel_size(collection, mpp, labels)
    found = Predictions(model, collection.notes)
    grouped = any(sample.group for sample in collection.samples)
    with ExitStack() as files:
        write_call = _rows_to(files, output, call_header(model))
        write_crop = _rows_to(files, crops, ["file", "x", "y", "width", "height", *call_header(model)[1:]])
        for sample, call in each_call(model, collection.samples, mpp, jobs=jobs, cache=cache, scheduler=scheduler):
            if isinstance(call, Unreadable):
                found.unreadable.append(Unreadable(Path(sample.name), call.reason))
                write_call([sample.name, *no_call_cells(model)])
                continue
            write_call([sample.name, *call_cells(call)])
            for crop in call.crops:
                write_crop([sample.name, *crop.box, *call_cells(crop)])
            found.total.add(call)
            if grouped:
                found.groups[sample.group or NO_GROUP].add(call)
            if output is None:
                found.calls[sample.name] = call
        if not found.total.crops:  # an empty table must not take the place of an earlier one
            raise InputError(f"no file could be classified. {some(found.unreadable, 3)}")
        if summary is not None:
            header, rows = found.summary()
            files.enter_context(tables.writing_csv(summary, header)).writerows(rows)
    return found


def each_call(
    model: Model,
    samples: Sequence[Sample],
    mpp: float | None,
    *,
    jobs: int | None,
    cache: bool,
    scheduler: str | None = None,
) -> Iterator[tuple[Sample, Call | Unreadable]]:
    mpp = model.mpp if mpp is None else mpp
    check_mpp(mpp)
    work, paths = partial(call_tile, model.for_workers(), mpp), [sample.path for sample in samples]
    calls = map_tiles(work, paths, jobs=jobs, cache=cache, scheduler=scheduler, description="Classifying")
    with closing(calls):
        yield from zip(samples, calls, strict=True)


def find_images(
    source: str | Path,
    *,
    labels: str | Path | None,
    columns: Mapping[str, str] | None,
    groups: str | None,
    encoding: str | None = None,
) -> Collection:
    """The images to classify. A look needs a row for every file, whatever its extension."""
    path = Path(source)
    if in_look():
        return collect(path, labels=labels, columns=columns, encoding=encoding, groups=groups, labelled=False)
    if path.is_file() and not (labels or columns or groups):
        return one_image(path)
    return collect_images(path, labels, columns, groups, labelled=False, encoding=encoding)


def call_header(model: Model) -> list[str]:
    return ["file", "label", "route", *(f"p_{name}" for name in model.classes)]


def call_cells(call: Call | CropCall) -> list[object]:
    return [call.label, call.route, *call.probabilities.values()]


def no_call_cells(model: Model) -> list[object]:
    return [None] * (2 + len(model.classes))


def _rows_to(files: ExitStack, path: str | Path | None, header: list[str]) -> Callable[[list[object]], None]:
    return files.enter_context(tables.writing_csv(path, header)).writerow if path else lambda cells: None

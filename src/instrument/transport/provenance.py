"""The record of the tiles behind a map. Once the map chooses a model's fields, they are its training data (rule 9).

The record lies beside the map's CSV, which names it by digest. A copy is kept with the measurements' cache, so that the
CSV alone is enough on the account that made it.
"""

import base64
import hashlib
import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from instrument.tiles import cache
from ledger import Fingerprints, toolkit
from ledger.errors import InputError

SUFFIX = ".tiles.json"
UNKNOWN = "unknown"
"""What a map of two tables cites, since it never saw the images."""
_VERSION = 1


def write_record(path: Path, prints: Fingerprints, groups: Collection[str]) -> str:
    """Write the fingerprints and groups behind a map to ``path``, and return the name that the map's rows cite."""
    encoded = base64.b64encode(prints.to_bytes()).decode()
    # One line with no line end, which a checkout on Windows would change.
    data = json.dumps({"version": _VERSION, "groups": sorted(groups), "fingerprints": encoded}).encode()
    toolkit.write(path, data)
    with suppress(OSError):  # without the copy, `read_record` asks for the file beside the map
        _copies().mkdir(mode=0o700, parents=True, exist_ok=True)
        toolkit.write(_copies() / f"{_name(data)}{SUFFIX}", data)
    return _name(data)


def read_record(table: Path, name: str) -> tuple[Fingerprints, list[str]]:
    """Return the fingerprints and the groups in the record ``name``, which the map's CSV file ``table`` cites.

    Raises:
        InputError: If the record is missing, altered or from a newer release.
    """
    if name == UNKNOWN:
        raise InputError(
            f"{table} is a map of two tables, so the tiles behind it are unknown, and they would count as training "
            "data. Make the map from the folders of images."
        )
    if not re.fullmatch(r"tiles-[0-9a-f]{24}", name):
        raise InputError(f"{table} has {name!r} in its column 'tiles'. Keep that column as the map wrote it.")
    for path in (_copies() / f"{name}{SUFFIX}", *sorted(table.parent.glob(f"*{SUFFIX}"))):
        if path.is_file() and _name(data := path.read_bytes()) == name:
            record = json.loads(data)
            if record["version"] != _VERSION:
                raise InputError(f"{path} is from a newer release. Upgrade look-ledger.")
            return Fingerprints.from_bytes(base64.b64decode(record["fingerprints"])), record["groups"]
    raise InputError(
        f"the record of the tiles behind {table} is missing or altered, and they count as training data. Put the "
        f"{SUFFIX} file that was written with the map beside it, or run `instrument transport` again."
    )


def _name(data: bytes) -> str:
    return f"tiles-{hashlib.sha256(data).hexdigest()[:24]}"


def _copies() -> Path:
    return cache.location().parent / "maps"

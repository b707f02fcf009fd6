"""Slides that are several DICOM files, and ARGOS's .avs."""

import struct
from pathlib import Path

from instrument.slides.reading import find_slides
from support.slide_files import write_slide

WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
TILE = 16


def element(tag, kind, value):
    """One data element, in explicit little-endian form."""
    if kind in ("US", "UL"):
        value = value.to_bytes(2 if kind == "US" else 4, "little")
    elif isinstance(value, str):
        value = value.encode() + (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
    length = struct.pack("<2xI" if kind == "OB" else "<H", len(value))
    return struct.pack("<HH2s", tag >> 16, tag & 0xFFFF, kind.encode()) + length + value


def write_level(path, series, tiles_across):
    instance = f"{series}.{tiles_across}"
    meta = [(0x00020002, "UI", WHOLE_SLIDE), (0x00020003, "UI", instance), (0x00020010, "UI", "1.2.840.10008.1.2.1")]
    body = [
        (0x00080008, "CS", "ORIGINAL\\PRIMARY\\VOLUME\\NONE"),
        (0x00080016, "UI", WHOLE_SLIDE),
        (0x00080018, "UI", instance),
        (0x0020000E, "UI", series),
        (0x00209311, "CS", "TILED_FULL"),
        (0x00280002, "US", 3),
        (0x00280004, "CS", "RGB"),
        (0x00280006, "US", 0),
        (0x00280008, "IS", str(tiles_across**2)),
        (0x00280010, "US", TILE),
        (0x00280011, "US", TILE),
        (0x00280100, "US", 8),
        (0x00280101, "US", 8),
        (0x00280102, "US", 7),
        (0x00280103, "US", 0),
        (0x00480006, "UL", TILE * tiles_across),
        (0x00480007, "UL", TILE * tiles_across),
        (0x7FE00010, "OB", bytes([200, 100, 150]) * (TILE * tiles_across) ** 2),
    ]
    header = b"".join(element(*each) for each in meta)
    start = bytes(128) + b"DICM" + element(0x00020000, "UL", len(header))
    path.write_bytes(start + header + b"".join(element(*each) for each in body))


def test_each_dicom_series_is_one_slide():
    folder = Path("slides")
    folder.mkdir()
    for name, series in (("a", "1.2.3"), ("b", "1.2.4")):
        for tiles_across in (1, 2):
            write_level(folder / f"{name}{tiles_across}.dcm", series, tiles_across)
    slides, notes = find_slides([folder], 0.5, False)
    assert [slide.path.name for slide in slides] == ["a1.dcm", "b1.dcm"]
    assert "2 further files" in notes[0]
    with slides[0].opened() as opened:
        assert opened.bounds.width == 2 * TILE
        assert opened.read(opened.bounds, (32, 32))[0, 0].tolist() == [200, 100, 150]


def test_an_avs_file_in_a_folder_is_found(tmp_path):
    path = write_slide(tmp_path / "a.avs", [["STROMA"]])
    assert [slide.path for slide in find_slides([tmp_path], None, False)[0]] == [path]

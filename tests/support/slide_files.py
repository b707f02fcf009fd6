"""Generated slides: a pyramid whose tiles are copies of a few drawn ones, so that a huge one is quick to write."""

import subprocess
import sys

import imagecodecs
import numpy as np
import tifffile

from instrument.examples.synthetic import draw_tile

TILE = 256
GLASS = (243, 243, 243)


def write_slide(path, layout, mpp=0.5, levels=1, glass=GLASS, trim=0, codec="zlib"):
    """`layout` is rows of class names, each a square of TILE pixels, with None for glass. `trim` cuts the far edges."""
    names = list(dict.fromkeys(name for row in layout for name in row))
    drawn = [draw_tile(name, 3, size=TILE) if name else np.full((TILE, TILE, 3), glass, np.uint8) for name in names]
    cells = np.array([[names.index(name) for name in row] for row in layout])
    encode = {"zlib": imagecodecs.zlib_encode, "jpeg": imagecodecs.jpeg8_encode}[codec]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (4**level for level in range(levels)):
            shape = [(side * TILE - trim) // shrink for side in cells.shape]
            scale = {"resolution": (1e4 / mpp / shrink,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            tiff.write(
                _tiles(np.array(drawn), cells, shrink, encode),
                shape=(*shape, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression=codec,
                photometric="rgb",
                subfiletype=int(shrink > 1),
                metadata=None,
                **scale,
            )
    return path


def _tiles(drawn, cells, shrink, encode):
    side = TILE // shrink
    small = drawn.reshape(-1, side, shrink, side, shrink, 3).mean(axis=(2, 4)).round().astype(np.uint8)
    cells = np.pad(cells, [(0, -length % shrink) for length in cells.shape])
    encoded = {}
    for row in range(0, len(cells), shrink):
        for column in range(0, cells.shape[1], shrink):
            block = cells[row : row + shrink, column : column + shrink]
            if block.tobytes() not in encoded:
                encoded[block.tobytes()] = encode(small[block].swapaxes(1, 2).reshape(TILE, TILE, 3).copy())
            yield encoded[block.tobytes()]


def islands(side):
    """A layout of `side` squares each way: a disc of tumour in a ring of stroma, a patch of lymphocytes, and glass."""
    y, x = np.mgrid[:side, :side] / side
    radius = np.hypot(x - 0.4, y - 0.45)
    layout = np.full((side, side), None)
    layout[radius < 0.25] = "STROMA"
    layout[radius < 0.12] = "TUMOR"
    layout[(x > 0.85) & (y > 0.8)] = "LYMPHO"
    return layout.tolist()


def peak_megabytes(*arguments):
    """Of an `instrument` command, run by a fresh parent, since a child's peak starts from its parent's size."""
    script = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, sys.executable, "-m", "instrument", *map(str, arguments)]
    return int(subprocess.check_output(command)) * (1 if sys.platform == "darwin" else 1024) / 1e6

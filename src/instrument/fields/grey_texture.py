"""Grey texture: the shared measures of texture, on the density of the tile's brightness."""

from instrument.fields import texture
from instrument.fields.definitions import Family

family = Family("grey_texture", "Texture of grey density, from chromatin (0.5 µm) to groups of cells (8 µm).")

for _scale in (0.5, 1, 2, 4, 8):
    texture.cooccurrence(family, "grey", _scale)
for _scale in (0.5, 1, 2, 4):
    texture.binary_patterns(family, "grey", _scale)
for _scale in (0.5, 1, 2, 4):
    texture.relief(family, "grey", _scale)
for _scale in (1, 2, 4):
    texture.grains(family, "grey", _scale)

"""Stain texture: the shared measures of texture, on haematoxylin, on eosin and on their balance."""

from instrument.fields import texture
from instrument.fields.definitions import Family

family = Family("stain_texture", "Texture of haematoxylin and of eosin, each alone, and of their balance.")

# Nothing finer than 1 µm: scanners commonly store colour at half the resolution of brightness.
for _stain in ("haematoxylin", "eosin"):
    for _measure in (texture.cooccurrence, texture.relief):
        for _scale in (1, 2, 4):
            _measure(family, _stain, _scale)
    texture.binary_patterns(family, _stain, 2)
    texture.grains(family, _stain, 2)

# The balance tells a nucleus, which is bluer than its surroundings, from a fold or a clot, which is only darker.
for _measure in (texture.cooccurrence, texture.relief):
    for _scale in (1, 2, 4):
        _measure(family, "balance", _scale)

"""One drawing for every medium: ``curves`` says what a picture holds, ``drawing`` makes its SVG, ``files`` saves it."""

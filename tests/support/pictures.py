"""Reading values off a drawn picture as a reader would: by the labels of its axes."""

import re
from xml.etree import ElementTree

import numpy as np

SVG = "{http://www.w3.org/2000/svg}"


def texts_in(svg):
    return [each.text or "" for each in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def corners(path):
    return np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", path.get("d")), float)


def _number(label):
    return float(label.replace("−", "-").removesuffix("%")) / (100 if label.endswith("%") else 1)


class Drawn:
    """A picture with two axes."""

    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)
        self.texts = texts_in(svg)
        axes = next(each for each in self.root.iter(f"{SVG}g") if each.get("class") == "svg-ink")
        *labels, _, _ = axes.iter(f"{SVG}text")
        self.across = [(float(t.get("x")), _number(t.text)) for t in labels if t.get("text-anchor") == "middle"]
        self.up = [(float(t.get("y")) - 4, _number(t.text)) for t in labels if t.get("text-anchor") == "end"]

    def values(self, places):
        """The two highest labels set the scale, since a mirrored axis has no signs below 0."""
        columns = []
        for pixels, ticks in zip(np.transpose(places), (self.across, self.up), strict=True):
            zero = next((tick for tick in ticks[:-1] if tick[1] == 0), ticks[0])
            columns.append(np.polyval(np.polyfit(*zip(zero, ticks[-1], strict=True), 1), pixels))
        return np.transpose(columns)

    def shapes(self, name):
        (group,) = (each for each in self.root.iter(f"{SVG}g") if each.get("data-curve") == name)
        return list(group)

    def line(self, name):
        (path,) = (each for each in self.shapes(name) if each.get("fill") == "none")
        return self.values(corners(path))

    def at(self, name, x):
        return np.interp(x, *self.line(name).T)

    def areas(self, name):
        """The outline of a band, or of each bar."""
        return [self.values(corners(each)) for each in self.shapes(name) if each.get("fill-opacity")]

    def dots(self, name):
        circles = [each for each in self.shapes(name) if each.tag == f"{SVG}circle"]
        return self.values([(float(each.get("cx")), float(each.get("cy"))) for each in circles])

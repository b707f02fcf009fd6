"""Graded changes to open tiles, in place of a second laboratory."""

"""Whole slides, read through OpenSlide a piece at a time."""

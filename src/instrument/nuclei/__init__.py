"""Outline each nucleus of an image, at the image's own size."""

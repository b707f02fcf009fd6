"""Colour spaces, stains, and the gates that notice an odd rendering."""

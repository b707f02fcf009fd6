"""The demo, drawn tiles and public data."""

"""Commands that describe, explain and draw."""

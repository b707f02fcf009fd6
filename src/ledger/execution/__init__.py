"""Freezing a command with its files and environment, and running it in a sandbox."""

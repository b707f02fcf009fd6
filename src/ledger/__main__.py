"""Runs the command line, for ``python -m ledger``."""

from ledger.cli import main

if __name__ == "__main__":
    main()

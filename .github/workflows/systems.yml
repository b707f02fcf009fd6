# An author's work on each system, with its own sandbox and file system. See docs/systems.md.
name: Systems

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  author:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        run: python -m pip install --constraint constraints.txt . pandas pytest pytest-xdist
      - name: Test
        run: python -m pytest -n auto --confcutdir tests/laptops tests/laptops
      - name: Install as the README says, and play the demo
        shell: bash
        env:
          UV_TOOL_BIN_DIR: ${{ runner.temp }}/bin
        run: |
          uv tool install .
          "$UV_TOOL_BIN_DIR/ledger" demo "$RUNNER_TEMP/demo"

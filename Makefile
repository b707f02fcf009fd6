PYTHON ?= python3
LEDGER_SHARED ?= ../shared
TEST_OPTIONS ?=

BIN := .venv/bin
TILES := $(wildcard $(LEDGER_SHARED)/tiles/kather2016)

.PHONY: demo docs test test-long test-windows lint study

demo: .venv/base  ## Play one study in build/demo: on real tiles where they are present, else on drawn ones
	rm -rf build/demo
	$(BIN)/instrument demo build/demo $(if $(TILES),--tiles "$(TILES)")

docs: .venv/base  ## Write the command, Python and field references from the code
	$(BIN)/python tools/reference.py

test: .venv/dev  ## The quick tests, with a seeded sample of the long ones
	$(BIN)/pytest -n auto --dist worksteal $(TEST_OPTIONS)

test-long: .venv/dev  ## Every test, with every case; then the mutants. Installs Chromium, LaTeX, LibreOffice and R
	.ci/install chromium:chromium pdflatex:texlive-latex-base lwarpmk:texlive-latex-recommended pdftotext:poppler-utils \
		soffice:libreoffice-writer Rscript:r-cran-survival
	$(BIN)/pytest -n auto --dist worksteal --long $(TEST_OPTIONS)
	$(MAKE) test-windows
	$(BIN)/python tests/mutants.py

test-windows: .venv/dev  ## An author's tests, with a Windows Python under Wine. Needs micromamba, and installs the rest
	.ci/windows
	.ci/workflows
	LEDGER_TEST_WINE=$(CURDIR)/build/windows $(BIN)/pytest -n auto --dist worksteal --basetemp /tmp/look-ledger-wine \
		--confcutdir tests/laptops tests/laptops $(TEST_OPTIONS)

study: .venv/base  ## Verify this repository's two ledgers, and the README's figures
	$(BIN)/ledger verify --checkpoint plans/checkpoint-before-looks.txt --checkpoint plans/checkpoint.txt
	$(BIN)/ledger check README.md docs/instrument/README.md --strict
	cd second-study && ../$(BIN)/ledger verify --checkpoint plans/checkpoint-before-look.txt --checkpoint plans/checkpoint.txt

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 src/ledger/system/windows.py
	$(BIN)/lint-imports

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

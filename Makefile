# Everything is installed in .venv and built in build/. The README describes the targets.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= OFF

export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP := $(VENV)/bin/python -m pip install --quiet
# Links the package into the environment; CMake puts its extension beside the sources.
LINK := --no-build-isolation -Cwheel.cmake=false -Ceditable.mode=inplace --editable
CXX_FILES = $(shell find benchmarks examples include python src tests tiles -name '*.cpp' -o -name '*.h')

.PHONY: demo test bench lint format build build-tests clean

demo: build
	$(VENV)/bin/tilewright demo

# Every test runs once for each instruction set.
test: build-tests
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	for isa in "" avx2 baseline; do \
	  TILEWRIGHT_CPU_ISA=$$isa $(VENV)/bin/pytest --quiet --numprocesses $(JOBS) || exit; \
	done

bench: $(VENV)/.dev build
	$(VENV)/bin/python benchmarks/run.py $(CASES)

lint: build-tests
	clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python .ci/clang_tidy.py $(BUILD)

format: $(VENV)/.dev
	clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff format .

build: $(VENV)/.tools
	$(call configure)
	cmake --build $(BUILD) --parallel $(JOBS) --target _core

build-tests: $(VENV)/.dev
	@echo '#include <gtest/gtest.h>' | $(CXX) -E -x c++ - >/dev/null 2>&1 || .ci/install libgtest-dev
	$(call configure,-DTILEWRIGHT_TESTS=ON)
	cmake --build $(BUILD) --parallel $(JOBS)

clean:
	rm -rf $(BUILD) python/tilewright/_core*.so

configure = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DTILEWRIGHT_PYTHON=ON \
	-DTILEWRIGHT_WERROR=$(WERROR) -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python $(1)

$(VENV)/.tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) cmake ninja nanobind scikit-build-core
	$(PIP) $(LINK) .
	touch $@

$(VENV)/.dev: $(VENV)/.tools
	$(PIP) $(LINK) '.[dev]'
	touch $@

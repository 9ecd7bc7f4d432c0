# Everything is installed in .venv and built in build/. The README describes the targets.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= OFF

export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP := $(VENV)/bin/python -m pip install --quiet
PYTEST := $(VENV)/bin/pytest --quiet --numprocesses $(JOBS)
from_pyproject = $$($(VENV)/bin/python -c \
	"import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']$(1))")
CXX_FILES = $(shell find benchmarks examples include python src tests tiles -name '*.cpp' -o -name '*.h')

.PHONY: demo test bench lint format build build-tests clean \
	gpu-check gpu-build gpu-test-native gpu-test-python gpu-sanitize gpu-bench

demo: build
	$(VENV)/bin/tilewright demo

# A test that depends on the instruction set runs once for each.
test: build-tests
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	$(PYTEST)
	for isa in avx2 baseline; do \
	  TILEWRIGHT_CPU_ISA=$$isa $(PYTEST) -m "not any_isa" || exit; \
	done

bench: $(VENV)/.dev build
	$(VENV)/bin/python benchmarks/run.py $(CASES)

# On a machine with a GPU; see docs/cuda.md. These install nothing, and each can run alone.
GPU_PYTHON ?= $(if $(wildcard $(VENV)/bin/python),$(abspath $(VENV))/bin/python,$(PYTHON))
ON_GPU = TILEWRIGHT_TEST_CUDA=device PYTHONPATH=$(CURDIR)/python timeout
GPU_TESTS = $(BUILD)/gpu/tests/cuda_tests

gpu-check:
	$(MAKE) gpu-build
	$(MAKE) --keep-going -j1 gpu-test-native gpu-test-python gpu-sanitize gpu-bench

gpu-build:
	cmake -S . -B $(BUILD)/gpu --log-level=WARNING -DTILEWRIGHT_PYTHON=ON -DTILEWRIGHT_TESTS=ON \
	  -DPython_EXECUTABLE="$$(command -v $(GPU_PYTHON))"
	cmake --build $(BUILD)/gpu --parallel $(JOBS) --target _core cuda_tests

gpu-test-native:
	TILEWRIGHT_SEEDS=300 $(ON_GPU) 590 $(GPU_TESTS)

gpu-test-python:
	$(ON_GPU) 590 $(GPU_PYTHON) -m pytest --quiet -k cuda

gpu-sanitize:
	for tool in memcheck racecheck synccheck; do \
	  $(ON_GPU) 195 compute-sanitizer --tool $$tool --error-exitcode 1 $(GPU_PYTHON) -m pytest \
	    --quiet tests/python/test_cuda.py -k "not machine_code and not driver and not signals" \
	    || exit; \
	done

gpu-bench:
	$(ON_GPU) 590 $(GPU_PYTHON) benchmarks/gpu.py $(CASES)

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

# The package runs from its sources, and CMake puts the extension beside them.
$(VENV)/.tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) cmake ninja nanobind $(call from_pyproject,['dependencies'])
	for site in $(VENV)/lib/python*/site-packages; do echo "$(CURDIR)/python" > $$site/tilewright.pth; done
	printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -P -m tilewright "$$@"\n' > $(VENV)/bin/tilewright
	chmod +x $(VENV)/bin/tilewright
	touch $@

$(VENV)/.dev: $(VENV)/.tools
	$(PIP) $(call from_pyproject,['optional-dependencies']['dev'])
	touch $@

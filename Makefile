# Each target sets up what it needs in $(VENV) and build/. CMakePresets.json has the builds.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
WERROR ?= OFF
# The static analyzer follows each function for this many steps. Its own default, 225000, is far slower.
ANALYZER_STEPS ?= 20000
# `make quick` looks at the files that differ from this commit.
SINCE ?= HEAD

export PATH := $(abspath $(VENV))/bin:$(PATH)
# LeakSanitizer guesses where a loaded library's thread-local data lies, and a wrong guess crashes it.
export ASAN_OPTIONS ?= intercept_tls_get_addr=0
PIP := $(VENV)/bin/python -m pip --quiet --disable-pip-version-check
PYTEST := $(VENV)/bin/python -m pytest
# CMake finds Python through VIRTUAL_ENV, and a C program finds NVIDIA's wheels through it.
IN_VENV := VIRTUAL_ENV=$(abspath $(VENV))

SOURCES := CMakeLists.txt CMakePresets.json pyproject.toml \
	$(shell find $(wildcard cmake) include src python -type f -not -name '*.pyc')
FORMATTED = $(shell find include src tests examples bench -regex '.*\.\(c\|h\|cpp\|hpp\|cu\|cuh\)')
# These take the name of a preset, and `configure` takes further options for CMake.
configure = $(IN_VENV) cmake --preset $(1) $(2) --log-level=WARNING
build = cmake --build --preset $(1) --parallel $(JOBS)
ctest = $(IN_VENV) ctest --preset $(1) --parallel $(JOBS)

.PHONY: demo quick test test-frameworks test-versions sanitize coverage lint format abi clean

# Runs the convolution example, on a GPU if there is one.
demo: $(VENV)/has-kernlink
	$(VENV)/bin/python tools/ensure_compiler.py --only-with-gpu
	$(VENV)/bin/python examples/convolution.py

# Checks an edit in under a minute, in build/dev. It looks for a CUDA compiler only the first time,
# because that step installs kernlink.
quick: $(VENV)/has-linters $(if $(wildcard $(VENV)/has-compiler),,$(VENV)/has-compiler)
	$(call configure,dev)
	$(IN_VENV) $(VENV)/bin/python tools/quick.py --since $(SINCE) --jobs $(JOBS)

# Runs the C tests, which link the objects that pip compiled, and the Python tests, which import
# the installed wheel. Those that need a GPU run if there is one.
test: $(VENV)/has-compiler
	$(call configure,release,-DKERNLINK_WERROR=$(WERROR))
	$(call build,release)
	$(call ctest,release)
	$(PYTEST) -m 'not frameworks' -n $(JOBS)

# Runs the tests that need PyTorch, JAX or Dask, which are several GB.
test-frameworks: $(VENV)/has-frameworks $(VENV)/has-compiler
	$(PYTEST) -m frameworks -n $(JOBS) --dist loadfile

# Tests the oldest and the newest Python, PyTorch, JAX and CuPy, in environments under build/versions.
test-versions:
	tools/test-versions $(ONLY)

# Runs the C tests and a short pass of the fuzzers under AddressSanitizer and
# UndefinedBehaviorSanitizer, then the tests of threads under ThreadSanitizer. No two of the three
# builds can be one. The two sanitizers exclude each other. libFuzzer needs clang, and the tests use
# gcc, since clang 14's runtime crashes or hangs on some libraries that they load.
sanitize: $(VENV)/has-compiler
	$(call configure,sanitize)
	$(call build,sanitize)
	$(call ctest,sanitize)
	$(call configure,fuzz)
	$(call build,fuzz)
	$(VENV)/bin/python tools/fuzz.py build/fuzz --jobs $(JOBS)
	$(call configure,threads)
	$(call build,threads)
	$(call ctest,threads)

# Reports the lines of src that the tests run, by folder. A failed test does not stop the report.
# ONLY names Python test files to run, in place of all the C and Python tests.
coverage: $(VENV)/has-gcovr $(VENV)/has-compiler
	$(call configure,coverage)
	$(call build,coverage)
	find build/coverage -name '*.gcda' -delete
	-$(if $(ONLY),,$(call ctest,coverage))
	-PYTHONPATH=$(CURDIR)/build/coverage/python GCOV_ERROR_FILE=/dev/null \
		$(PYTEST) $(or $(ONLY),-m 'not frameworks' -n $(JOBS))
	$(VENV)/bin/python tools/coverage_report.py build/coverage --jobs $(JOBS)

# Needs clang-format and clang-tidy 14. It builds nothing: clang-tidy reads compile_commands.json.
lint: $(VENV)/has-linters
	clang-format --dry-run --Werror $(FORMATTED)
	ruff check .
	ruff format --check .
	mypy
	$(call configure,dev)
	find src tests examples bench -name '*.c' | xargs -P $(JOBS) -n 4 clang-tidy --quiet -p build/dev \
		$(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS))

format: $(VENV)/has-linters
	clang-format -i $(FORMATTED)
	ruff format .

# Records the present C ABI as the released one. Run it at a release, and commit the file.
abi: $(VENV)/has-tools
	$(call configure,dev)
	$(call build,dev)
	$(VENV)/bin/python tools/abi.py record include/kernlink.h build/dev/libkernlink.so

clean:
	rm -rf build .venv

$(VENV)/has-tools:
	@command -v g++ >/dev/null && $(PYTHON) -c 'import ensurepip, os, sys, sysconfig; \
		sys.exit(sys.version_info < (3, 10) or \
		not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null || { \
		echo "kernlink needs gcc, g++, and Python 3.10 or later with its headers and venv."; \
		echo "On Debian or Ubuntu: sudo apt install g++ python3-dev python3-venv"; exit 1; }
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(PIP) install cmake ninja numpy ml_dtypes pytest pytest-xdist nvidia-cuda-cuobjdump
	touch $@

$(VENV)/has-build-backend: $(VENV)/has-tools
	$(PIP) install 'scikit-build-core>=0.10'
	touch $@

# pip builds in build/release, so that it recompiles only what changed and `make test` can reuse the
# objects. An isolated build would empty that folder each time.
$(VENV)/has-kernlink: $(VENV)/has-build-backend $(SOURCES)
	SKBUILD_BUILD_DIR=build/release SKBUILD_CMAKE_ARGS='--preset=release;-DKERNLINK_WERROR=$(WERROR)' \
		$(PIP) install --no-build-isolation --force-reinstall --no-deps .
	touch $@

$(VENV)/has-compiler: $(VENV)/has-kernlink
	$(VENV)/bin/python tools/ensure_compiler.py
	touch $@

$(VENV)/has-frameworks: $(VENV)/has-tools
	$(PIP) install 'torch==2.11.*' jax scipy 'dask[distributed]' wheel
	touch $@

$(VENV)/has-linters: $(VENV)/has-tools
	$(PIP) install 'ruff==0.17.*' 'mypy==2.5.*'
	touch $@

$(VENV)/has-gcovr: $(VENV)/has-tools
	$(PIP) install 'gcovr==8.*'
	touch $@

PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python
PIP := $(RUN) -m pip install --quiet
# torchvision loads only beside the torch that it was built for. No such pair has been tested with
# the switch on Arm, so the comparisons with torchvision run on x86-64 alone.
TORCH := $(if $(filter x86_64,$(shell uname -m)),torch==2.14.1 torchvision==0.29.1,torch==2.13.0)

.PHONY: build wheels demo test test-torch stress accuracy bench bench-compare lint docs reference clean

build: $(VENV)/.tools
	$(RUN) setup.py --quiet build_ext --inplace

wheels: $(VENV)/.zig
	$(RUN) -m toolchain.cross $(PLATFORMS) $(if $(FOR_PYTHON),--python $(FOR_PYTHON))

demo: build $(VENV)/.with-demo
	$(RUN) examples/demo.py

test: build $(VENV)/.with-test
	$(RUN) -m pytest

test-torch: build $(VENV)/.with-test $(VENV)/.with-models
	$(RUN) -m pytest

stress: build $(VENV)/.with-test $(VENV)/.zig
	$(RUN) -m pytest -m stress --durations=10

accuracy: build $(VENV)/.with-test
	$(RUN) -m tools.accuracy

bench: build $(VENV)/.with-bench $(VENV)/.with-models
	$(RUN) -m bench $(if $(TARGET),--target $(TARGET))

bench-compare: build $(VENV)/.with-test
	$(RUN) -m bench.compare $(if $(TARGET),--target $(TARGET)) \
		$(or $(REF),$(error name a commit: make bench-compare REF=main))

lint: $(VENV)/.with-lint $(VENV)/.torch
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	PATH="$(VENV)/bin:$$PATH" cython-lint $$(find ext pkg/tilewise/_native examples -name '*.pyx' -o -name '*.pxd')
	$(RUN) -m mypy

docs: $(VENV)/.with-docs
	$(RUN) -m mkdocs build

reference: build $(VENV)/.with-docs $(VENV)/.torch
	$(RUN) -m tools.reference

clean:
	rm -rf build $(addprefix pkg/tilewise/,lib include __init__.pxd _*/*.so)

$(VENV)/.tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "tilewise needs Python 3.11 or later: make PYTHON=python3.11"; exit 1; }
	@$(PYTHON) toolchain/compiler.py
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'setuptools>=77.0.1' 'Cython>=3.3,<3.4' 'numpy>=2.0'
	@touch $@

# One release, since the wheels' speed and their OpenMP calls depend on its clang.
$(VENV)/.zig: $(VENV)/.tools
	$(PIP) ziglang==0.17.1
	@touch $@

# The release that CI tests, unless one is installed already.
$(VENV)/.torch: $(VENV)/.tools
	$(RUN) -m pip show --quiet torch 2>/dev/null || $(PIP) $(TORCH)
	@touch $@

# Otherwise they would bring the latest torch with them.
$(VENV)/.with-models: $(VENV)/.torch

$(VENV)/.with-%: $(VENV)/.tools | build
	$(PIP) --no-build-isolation --editable '.[$*]'
	@touch $@

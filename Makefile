PYTHON ?= python3
VENV ?= .venv
# With compiled mmcv, from conda-forge. mamba and conda serve too.
CONDA ?= micromamba
COMPILED ?= .venv-compiled

.PHONY: install demo test test-compiled test-cuda

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --only-binary :all: -e ".[train,teacher,int8,field,dev]"
	touch $@

demo: install
	$(VENV)/bin/mmfish train demo

test: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile

# The benchmark's peer is Ultralytics, in the interpreter PEER_PYTHON. DATA is a labelled folder.
BENCHMARK = $(VENV)/bin/python benchmarks/run.py --device cuda $(if $(DATA),--data "$(DATA)") \
	$(if $(PEER_PYTHON),--peer-python "$(PEER_PYTHON)")
test-cuda: install
	$(VENV)/bin/python -c "import torch, sys; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	$(VENV)/bin/python -m pytest -k "cuda or triton"
	$(BENCHMARK)

# Installing mmfish must change none of these.
STACK_VERSIONS = $(COMPILED)/bin/python -m pip list --format freeze | grep -iE '^(torch|mmcv|numpy|opencv)'
$(COMPILED)/.installed: pyproject.toml
	test -x $(COMPILED)/bin/python || $(CONDA) create -y -q -p $(abspath $(COMPILED)) -c conda-forge \
		python=3.11 mmcv=2.0.1 "numpy<2" "setuptools<81" torchvision pip
	$(COMPILED)/bin/python -m pip install "numpy<2" "opencv-python<4.12" mmengine==0.10.7 mmdet==3.3.0 mmyolo==0.6.0
	$(STACK_VERSIONS) > $(COMPILED)/before.txt
	$(COMPILED)/bin/python -m pip install hatchling hypothesis pytest -e .
	$(STACK_VERSIONS) | diff $(COMPILED)/before.txt -
	touch $@

test-compiled: $(COMPILED)/.installed
	$(COMPILED)/bin/python -m pytest --ignore tests/study --ignore tests/cli/test_mishaps.py

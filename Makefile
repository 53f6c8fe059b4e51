PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
# TensorFlow is the oracle for tools/ and benchmarks/ only, so it lives apart from pbconv.
TF := .venv-tf/$(SCRIPTS)/python
VENV := .venv/.installed
TF_VENV := .venv-tf/.installed

.PHONY: test lint demo digits docs proto proto-check proto-compare opdefs goldens differential

$(VENV): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(TF_VENV): pyproject.toml tools/requirements.txt
	$(PYTHON) -m venv .venv-tf
	$(TF) -m pip install --quiet --requirement tools/requirements.txt --editable ".[all]"
	touch $@

test: $(VENV)
	$(BIN)/python -m pytest -q

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: $(VENV)
	$(BIN)/pbconv inspect testdata/digits/model.pbtxt
	$(BIN)/pbconv run testdata/digits/model.pbtxt -i testdata/digits/digit.png \
		--top 3 --labels testdata/digits/labels.txt

digits: $(TF_VENV)
	$(TF) tools/train_digits.py

docs: $(VENV)
	$(BIN)/python tools/document_ops.py

proto: $(VENV)
	$(BIN)/python tools/generate_protos.py

proto-check: $(VENV)
	$(BIN)/python tools/generate_protos.py --check

proto-compare: $(TF_VENV)
	$(TF) tools/compare_protos.py

opdefs: $(TF_VENV)
	$(TF) tools/extract_opdefs.py

# FAMILIES narrows these two to some modules of tools/cases.
goldens: $(TF_VENV)
	$(TF) tools/record_goldens.py $(FAMILIES)

differential: $(TF_VENV)
	$(TF) tools/differential.py $(FAMILIES)

.PHONY: bench-text fuzz-text

build/bench-text/InceptionV3-training.pb: benchmarks/text_graphs.py benchmarks/models.py | $(TF_VENV)
	mkdir -p $(@D)
	$(TF) benchmarks/text_graphs.py $(@D)

bench-text: $(VENV) build/bench-text/InceptionV3-training.pb
	$(BIN)/python benchmarks/text.py build/bench-text

fuzz-text: $(VENV)
	$(BIN)/python tools/fuzz_text.py $(COUNT)

.PHONY: saved-models check-frozen fuzz-checkpoint

saved-models: $(TF_VENV)
	$(TF) tools/make_saved_models.py

check-frozen: $(TF_VENV)
	$(TF) tools/check_frozen.py

fuzz-checkpoint: $(VENV)
	$(BIN)/python tools/fuzz_checkpoint.py $(COUNT)

.PHONY: check-mlir

check-mlir: $(TF_VENV)
	$(TF) tools/check_mlir.py $(MODELS)

.PHONY: fuzz-values

fuzz-values: $(VENV)
	$(BIN)/python tools/fuzz_values.py $(or $(COUNT),100000)

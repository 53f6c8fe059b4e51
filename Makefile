PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
# TensorFlow is the oracle for tools/ and benchmarks/ only, so it lives apart from pbconv.
TF := .venv-tf/$(SCRIPTS)/python
# It has kernels that TensorFlow has since dropped.
export OLDER_TENSORFLOW := .venv-tf-older/$(SCRIPTS)/python
VENV := .venv/.installed
TF_VENV := .venv-tf/.installed
PYTEST := pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: test lint demo fuzz check-limits check-exports matrix matrix-oldest matrix-newest install-check \
	docs interface op-index op-methods mlir-ops proto proto-check opdefs goldens saved-models spellings digits jax-model \
	differential proto-compare check-tuned check-jax check-rewritten check-functional check-mlir bench bench-run bench-text bench-each \
	compare-importer releases check-releases check-saved-model check-onnx check-int8 check-other-runtimes export-coverage check-transformers bench-onnx bench-tflite bench-jax

# Every day

test: $(VENV)
	$(BIN)/python -m $(PYTEST)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: $(VENV)
	$(BIN)/pbconv inspect testdata/digits/model.pbtxt
	$(BIN)/pbconv run testdata/digits/model.pbtxt -i testdata/digits/digit.png \
		--top 3 --labels testdata/digits/labels.txt

# Before a release

COUNT ?= 1000000
SEED ?= 0

fuzz: $(VENV)
	PYTHONPATH=tests $(BIN)/python tools/fuzz.py $(COUNT) --seed $(SEED)

check-limits: $(VENV)
	PYTHONPATH=tests $(BIN)/python tools/check_limits.py

check-onnx: $(VENV)
	PBCONV_THOROUGH=1 $(BIN)/python -m pytest -q tests/exporters/onnx tests/exporters/test_random_programs.py

check-other-runtimes: $(VENV) .venv-tf/.peers .venv-runtimes/.installed
	$(TF) tools/ordinary_networks.py build/networks
	$(BIN)/python tools/check_other_runtimes.py build/networks --runtimes .venv-runtimes/bin/python

check-transformers: .venv-tf/.peers
	$(TF) -m pip install --quiet "transformers==4.49.*"
	PYTHONPATH=src $(TF) tools/check_transformers.py build/transformers

TARGETS ?= tflite stablehlo

check-exports: $(VENV)
	set -e; for to in $(TARGETS); do PYTHONPATH=tests $(BIN)/python tools/check_exports.py $$to; done

matrix: matrix-oldest matrix-newest

# The oldest release of each dependency that pyproject.toml allows, then the newest.
matrix-oldest: VERSION = 3.10
matrix-oldest: RESOLUTION = lowest-direct
matrix-newest: VERSION = 3.13
matrix-newest: RESOLUTION = highest
matrix-oldest matrix-newest: $(VENV)
	$(BIN)/uv venv --quiet --clear --python $(VERSION) build/$@
	$(BIN)/uv pip install --python build/$@ --resolution $(RESOLUTION) --editable ".[test]"
	build/$@/$(SCRIPTS)/python -m $(PYTEST)

install-check: $(VENV)
	$(BIN)/python tools/check_install.py

# Generated files, all committed. FAMILIES names some modules of tools/cases.

docs: $(VENV)
	PYTHONPATH=tests $(BIN)/python tools/document_ops.py

export-coverage: $(VENV)
	PYTHONPATH=tests $(BIN)/python tools/pin_exports.py

interface: $(VENV)
	$(BIN)/python tools/describe_interface.py

op-index: $(VENV)
	$(BIN)/python tools/index_ops.py

op-methods: $(VENV)
	$(BIN)/python tools/type_op_methods.py

mlir-ops: $(TF_VENV)
	$(TF) tools/list_mlir_ops.py

proto: $(VENV)
	$(BIN)/python tools/generate_protos.py

proto-check: $(VENV)
	$(BIN)/python tools/generate_protos.py --check

opdefs: $(TF_VENV)
	$(TF) tools/extract_opdefs.py
	$(TF) tools/list_input_ranks.py
	$(TF) tools/extract_scripts.py

CONDA ?= micromamba
RELEASES ?= 1.13 2.3
RECORDED_RELEASES := 1.13 1.15 2.3 2.10 2.15
pythons = $(foreach version,$(1),$(version)=.venv-tf-$(version)/$(SCRIPTS)/python)

releases: $(TF_VENV) $(RECORDED_RELEASES:%=.venv-tf-%/.release)
	$(TF) tools/extract_releases.py $(call pythons,$(RECORDED_RELEASES))

goldens: $(TF_VENV) .venv-tf-older/.installed
	$(TF) tools/record_goldens.py $(FAMILIES)

saved-models: $(TF_VENV)
	$(TF) tools/make_saved_models.py

spellings: $(TF_VENV)
	$(TF) tools/record_spellings.py

jax-model: .venv-tf/.peers
	$(TF) tools/make_jax_model.py

digits: $(TF_VENV)
	$(TF) tools/train_digits.py

# Comparisons with TensorFlow

differential: $(TF_VENV) .venv-tf-older/.installed
	$(TF) tools/differential.py $(FAMILIES)

proto-compare: $(TF_VENV)
	$(TF) tools/compare_protos.py

check-tuned: $(VENV) $(TF_VENV)
	PYTHONPATH=tests $(BIN)/python tools/check_tuned.py 20000
	PYTHONPATH=tests $(TF) tools/check_tuned.py 1000 --tensorflow

check-jax: $(VENV) $(TF_VENV)
	$(BIN)/python tools/check_jax.py --count 20 --tensorflow $(TF)

check-rewritten: $(TF_VENV)
	PYTHONPATH=tests $(TF) tools/check_rewritten.py

check-functional: $(TF_VENV)
	PYTHONPATH=tests $(TF) tools/check_functional.py $(MODELS)

check-saved-model: $(TF_VENV)
	$(TF) tools/check_saved_model.py $(MODELS)

check-releases: $(VENV) $(RELEASES:%=.venv-tf-%/.release)
	PYTHONPATH=tests $(BIN)/python tools/check_releases.py $(call pythons,$(RELEASES))

# PYTHONS: interpreters that have tflite-runtime or tflite-micro.
check-int8: $(VENV)
	rm -rf build/int8 && mkdir -p build
	$(BIN)/python tools/check_int8.py build/int8 $(PYTHONS)

compare-importer: $(TF_VENV)
	$(TF) tools/compare_importer.py $(MODELS) --seed $(SEED)

check-mlir: $(TF_VENV)
	$(TF) tools/check_mlir.py $(MODELS)

# Benchmarks. BENCH holds more flags for benchmarks/speed.py.

bench: bench-run bench-text bench-each bench-onnx bench-tflite bench-jax

# An installed wheel has its bytecode too.
bench-run: $(VENV) .venv-tf/.peers
	$(TF) benchmarks/models.py build/bench
	$(TF) benchmarks/conversions.py build/bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/speed.py build/bench --peers $(TF) $(BENCH)

bench-onnx: $(VENV) .venv-tf/.peers
	$(TF) benchmarks/models.py build/bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python benchmarks/onnx_export.py build/bench --peers $(TF)

bench-jax: $(VENV) .venv-tf/.peers
	$(TF) benchmarks/models.py build/bench MobileNetV2 Transformer
	$(TF) benchmarks/jax_models.py build/bench
	$(BIN)/python benchmarks/from_jax.py build/bench

bench-tflite: $(VENV) .venv-tf/.peers
	$(TF) benchmarks/models.py build/bench
	$(TF) benchmarks/conversions.py build/bench
	$(BIN)/python benchmarks/tflite_export.py build/bench

bench-each: $(VENV) build/bench/Tabular
	$(BIN)/python benchmarks/each.py build/bench/Tabular

build/bench/Tabular: benchmarks/models.py | $(TF_VENV)
	mkdir -p $(@D)
	$(TF) benchmarks/models.py $(@D) Tabular

bench-text: $(VENV) build/bench-text/InceptionV3-training.pb
	$(BIN)/python benchmarks/text.py build/bench-text

build/bench-text/InceptionV3-training.pb: benchmarks/text_graphs.py benchmarks/models.py | $(TF_VENV)
	mkdir -p $(@D)
	$(TF) benchmarks/text_graphs.py $(@D)

# Environments

$(VENV): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(TF_VENV): pyproject.toml tools/requirements.txt
	$(PYTHON) -m venv .venv-tf
	$(TF) -m pip install --quiet --requirement tools/requirements.txt \
		--editable ".[image,special,strings,snappy]"
	touch $@

.venv-tf-older/.installed: tools/requirements-older.txt | $(VENV)
	$(BIN)/uv venv --quiet --clear --python 3.10 $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $<
	touch $@

# With its dependencies, OpenVINO would send usage data.
.venv-runtimes/.installed: | $(VENV)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) opencv-python-headless tflite-micro
	$(BIN)/uv pip install --quiet --python $(@D) --no-deps openvino
	touch $@

.venv-tf/.peers: $(TF_VENV) benchmarks/requirements.txt
	$(TF) -m pip install --quiet --requirement benchmarks/requirements.txt
	touch $@

# Older releases, each in its own environment. CONDA installs the Python 3.7 that most of them need.
.venv-py37/.installed:
	$(CONDA) create --yes --quiet --prefix ./$(@D) --channel conda-forge python=3.7
	touch $@

.venv-tf-%/.release: | $(VENV) .venv-py37/.installed
	$(BIN)/uv venv --quiet --clear --python $(if $(filter 2.15,$*),3.10,.venv-py37/bin/python) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) "tensorflow==$*.*" \
		$(if $(filter 2.15,$*),,"protobuf<3.20")
	touch $@

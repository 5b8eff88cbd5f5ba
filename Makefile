PYTHON ?= python3
BIN := .venv/bin
SAMPLER := src/stanch/sampler/libstanch.so
CARD := .tools/card/libstand_in_card.so

# Container images often set it, and each test would then compile the frameworks anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install card test quick replay replay-accept lint accuracy trainers fixes claims cures overhead wide guest flakes \
	stress wheels aarch64 gpu gpu-stand-in gpu-wheels lock

demo: install
	$(BIN)/stanch demo

install: $(SAMPLER)

.venv/installed: requirements/dev.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements/dev.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

$(SAMPLER): .venv/installed hatch_build.py $(wildcard src/stanch/sampler/*.[ch] src/stanch/sampler/*/*.[ch])
	$(BIN)/python hatch_build.py

# The jobs get an environment of their own, without stanch, as a user's would.
# They import a small part of it, so compiling it all would waste most of the install's time.
.venv-jobs/installed: requirements/jobs.txt
	$(PYTHON) -m venv .venv-jobs
	.venv-jobs/bin/pip install --quiet --no-compile --requirement requirements/jobs.txt
	touch $@

$(CARD): .venv-jobs/installed benchmarks/gpu/card.py $(wildcard benchmarks/gpu/stand_in/*.[ch]*)
	.venv-jobs/bin/python benchmarks/gpu/card.py

card: $(CARD)

# The tests mostly wait on sleeping jobs, so more run at once than there are cores.
test: install card
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 8 --dist worksteal

# These start no framework and wait for no diagnosis.
quick: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quiet tests/unit tests/replay

replay: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quiet tests/replay

replay-accept: install
	$(BIN)/python tests/replay/manage.py accept

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

SCORE = $(BIN)/python benchmarks/accuracy/score.py --stanch $(CURDIR)/$(BIN)/stanch \
	--env modern=.venv-jobs/bin/python --jobs 4

accuracy: install .venv-jobs/installed
	$(SCORE) benchmarks/accuracy/causes
	$(SCORE) benchmarks/accuracy/holders
	$(SCORE) benchmarks/accuracy/workflows
	$(SCORE) benchmarks/accuracy/phases
	$(SCORE) benchmarks/accuracy/masked small_objects behind_both
	$(SCORE) --jobs 2 benchmarks/accuracy/deaths

fixes: install .venv-jobs/installed
	$(BIN)/python benchmarks/accuracy/fixes.py benchmarks/accuracy/causes \
		--env modern=.venv-jobs/bin/python --jobs 4

claims: install .venv-jobs/installed
	$(BIN)/python benchmarks/claims/run.py --python .venv-jobs/bin/python --first-seed 2000 --jobs 2

# CleanRL's release declares Python 3.10 at most, but runs on 3.11.
.trainers/%/installed: benchmarks/trainers/envs/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps --ignore-requires-python --requirement $<
	touch $@

TRAIN = $(BIN)/python benchmarks/trainers/run.py --stanch $(CURDIR)/$(BIN)/stanch

trainers: install .trainers/trainers/installed .trainers/cleanrl/installed
	$(TRAIN) --jobs 2
	$(TRAIN) --jobs 9 --busy

cures: install .trainers/trainers/installed .trainers/cleanrl/installed
	$(BIN)/python benchmarks/trainers/cures.py --stanch $(CURDIR)/$(BIN)/stanch --jobs 2

overhead: install .venv-jobs/installed
	.venv-jobs/bin/pip install --quiet memray scalene
	$(BIN)/python benchmarks/overhead.py --python .venv-jobs/bin/python

wide: install .venv-jobs/installed
	$(BIN)/python benchmarks/wide/run.py --python .venv-jobs/bin/python

guest: install .venv-jobs/installed
	$(BIN)/python benchmarks/guest/run.py --stanch $(BIN)/stanch
	$(BIN)/python benchmarks/guest/pods.py --stanch $(BIN)/stanch
	$(BIN)/python benchmarks/guest/snapshots.py --python .venv-jobs/bin/python

# For a machine with no network, run `make gpu-wheels` elsewhere first, and bring .gpu/wheels.
GPU_PYTHON_VERSION ?= $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')
gpu-wheels: install
	rm -rf .gpu
	$(BIN)/python -m build --wheel --no-isolation --outdir .gpu/wheels
	$(BIN)/pip download --quiet --only-binary :all: --python-version $(GPU_PYTHON_VERSION) \
		--dest .gpu/wheels .gpu/wheels/stanch-*.whl

# PYTHON is the one that has PyTorch, JAX and CuPy. Nothing is installed into it.
gpu:
	test -d .gpu/wheels || $(MAKE) gpu-wheels
	$(PYTHON) -m venv --clear --without-pip .gpu/doctor
	$(PYTHON) -m pip --python .gpu/doctor/bin/python install --quiet --no-index --find-links .gpu/wheels stanch
	.gpu/doctor/bin/python benchmarks/gpu/run.py --python $(PYTHON) --stanch $(CURDIR)/.gpu/doctor/bin/stanch --jobs 14

gpu-stand-in: install $(CARD)
	$(BIN)/python benchmarks/gpu/run.py --stand-in --python .venv-jobs/bin/python \
		--stanch $(CURDIR)/$(BIN)/stanch --jobs 5

flakes: install
	$(BIN)/pytest --numprocesses 6 --quiet -W default benchmarks/healthy_steps.py

# At these counts one test can outlast the suite's time limit. Each job has a limit of its own.
stress: install .venv-jobs/installed
	STRESS_SNAPSHOTS=5000 STRESS_ATTACHES=1000 $(BIN)/pytest --numprocesses 3 --dist worksteal \
		--timeout 0 -rP tests/safety/test_stress.py

# By way of a source archive, so that the libraries in the tree stay this machine's.
wheels: install
	STANCH_BUILD_MACHINE=x86_64 $(BIN)/python -m build --no-isolation
	STANCH_BUILD_MACHINE=aarch64 $(BIN)/python -m build --no-isolation

aarch64: wheels
	$(BIN)/python benchmarks/guest/aarch64.py dist/*_aarch64.whl

# Needs uv. Nothing else does.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.10 \
		--no-header --no-annotate --quiet --output-file requirements/dev.lock

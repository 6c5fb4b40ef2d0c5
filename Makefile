BIN := .venv/bin
READY := .venv/.ready
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) >/dev/null && echo $(tool))))
PYTHON ?= python3

.PHONY: study test test-field lint publish history analysis lab

study: $(READY)
	@$(BIN)/benchlib study $(SUBJECTS)

test: lint
	$(BIN)/pytest -n 3 --dist loadfile

# The tests that install every subject.
test-field: $(READY)
	$(BIN)/pytest -m field

# Each adapter is a module named `adapter` that imports packages we do not have, so mypy takes them one by one.
lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@printf '%s\n' benchlib/adapters/*/*.py | MYPYPATH=benchlib/runner/harness:benchlib/guards xargs -n 1 \
		$(BIN)/mypy --no-site-packages --no-error-summary --cache-dir .mypy_cache/adapters --follow-imports silent \
		--allow-subclassing-any --allow-untyped-decorators --no-warn-return-any --no-warn-unused-ignores

publish: $(READY)
	$(BIN)/python -m benchlib.commands.publish

history: $(READY)
	$(BIN)/python -m benchlib.commands.history $(SUBJECTS)

analysis: $(READY)
	$(BIN)/benchlib report

lab: $(READY)
	$(BIN)/jupyter lab notebooks

$(READY): environment.yml pyproject.toml
	rm -rf .venv
ifeq ($(CONDA),)
	$(PYTHON) -m venv .venv
else
	$(CONDA) env create --quiet --yes --prefix "$(CURDIR)/.venv" --file environment.yml
endif
	$(BIN)/python -m pip install --quiet --editable '.[lab,test]'
	touch $@

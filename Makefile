BIN := .venv/bin
ENVIRONMENT := python3 install.py --python "$(PYTHON)"
# Python compiles only the modules that are used, once, which is much quicker than compiling all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick lint programs test-environment install constraints format

run:
	@$(ENVIRONMENT)
	$(BIN)/python app.py $(ARGS)

test: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

# For daily use: the tests that need no browser, no server and no long speech.
quick: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS) tests/stateful tests/text tests/audio \
		tests/studio/conversation tests/studio/store tests/studio/test_formats.py

lint: programs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@mkdir -p build && $(BIN)/python -m csm_core.web.api.schema > build/schema.json
	npm run --silent lint

format: programs
	$(BIN)/ruff format .
	npm run --silent format

# Chromium, nginx, and Node with the checkers of the page's scripts.
programs: test-environment
	@$(BIN)/python -m tests.support.programs

test-environment:
	@$(ENVIRONMENT) --tests

# Puts the csm-studio command and the csm_core package into the active Python environment.
install:
	$(or $(PYTHON),python3) -m pip install .

# Pins every dependency for every platform. ARGS=--upgrade moves the pins to the newest releases.
constraints:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make constraints" $(ARGS) \
		requirements.txt tests/requirements.txt -o constraints.txt

#!/usr/bin/env bash
# Runs ruff on the Python files of the repository that it is called in, and mypy on those that are not tests.
# Both must be on PATH.
set -euo pipefail

# These came before the checks did, and are left as they are.
unchecked=(
	':!examples/train.py'
	':!internal/guest/machine/'{docker,gpu,guard,host,job,metadata,rules}.py
	':!test/guest/testdata/'{checks,thrash}.py
	':!test/lab/serve_moto.py'
)
tests=(':!test/' ':!*/testdata/*' ':(exclude,glob)**/test_*.py' ':!*_test.py')

python_files() { git ls-files -z --cached --others --exclude-standard -- '*.py' "${unchecked[@]}" "$@"; }

python_files | xargs -0 --no-run-if-empty --verbose ruff check --no-cache
python_files "${tests[@]}" | xargs -0 --no-run-if-empty --verbose mypy --strict --cache-dir=/dev/null

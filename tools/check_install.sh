#!/usr/bin/env bash
# Installs from a built wheel and from a git URL into an empty environment, and runs each outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv env
pip() { env/bin/python -m pip --quiet "$@"; }
pip wheel --no-deps --wheel-dir wheel "$root"
pip install wheel/*.whl
env/bin/evocontrol new mine.py
env/bin/evocontrol evolve mine.py --out from-wheel
test -s from-wheel/report.html

pip install --force-reinstall --no-deps "git+file://$root"
env/bin/evocontrol evolve arm --no-report --out from-git

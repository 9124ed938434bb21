#!/usr/bin/env bash
# Set up, then run the project's own tests. Arguments go to pytest.
cd "$(dirname "$(readlink -f "$0")")/.." || exit
exec python3 scripts/launch.py dev,gpu pytest --numprocesses auto --maxprocesses 4 --dist loadgroup "$@"

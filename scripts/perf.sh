#!/usr/bin/env bash
# Set up, then test a group of models on this machine, with the old perf.sh's flags. See docs/migrating.md.
exec python3 "$(dirname "$(readlink -f "$0")")/launch.py" gpu modeltests legacy perf.sh "$@"

#!/usr/bin/env bash
# Set up, then test a group of models on this machine, with no container. See --help.
exec python3 "$(dirname "$(readlink -f "$0")")/scripts/launch.py" gpu modeltests legacy run_perf_machine.sh "$@"

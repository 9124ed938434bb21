#!/usr/bin/env bash
# Set up, then test a group of models inside an image and collect the results. See --help.
exec python3 "$(dirname "$(readlink -f "$0")")/scripts/launch.py" - modeltests docker "$@"

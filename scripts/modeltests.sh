#!/usr/bin/env bash
# Set up, then any modeltests command.
exec python3 "$(dirname "$(readlink -f "$0")")/launch.py" - modeltests "$@"

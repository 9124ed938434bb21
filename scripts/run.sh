#!/usr/bin/env bash
# Set up, then 'modeltests run'. With no suite named, it runs builtin.
exec python3 "$(dirname "$(readlink -f "$0")")/launch.py" gpu modeltests run "$@"

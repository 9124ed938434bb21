#!/usr/bin/env bash
# Set up, then build an image that holds one build of ONNX Runtime. See --help.
exec python3 "$(dirname "$(readlink -f "$0")")/launch.py" - modeltests build-image "$@"

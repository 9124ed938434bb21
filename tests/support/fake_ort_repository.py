"""A git repository that stands in for ONNX Runtime's, which takes hours to compile.

Its build.sh compiles one C file through the compiler cache, then repacks a real wheel under a version of its
own, so that a result shows which commit it came from.
"""

import shutil
import subprocess

_BUILD = """#!/bin/sh
set -e
echo "build.sh got: $*"
$CMAKE_C_COMPILER_LAUNCHER cc -c kernel.c
echo "compiler cache hits: $(ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ {n += $2} END {print n}')"
wheel unpack -d unpacked ./*.whl
echo "__version__ = '$(cat VERSION_NUMBER)'" >> "$(echo unpacked/*/onnxruntime)/__init__.py"
[ ! -e planted.py ] || cat planted.py >> "$(echo unpacked/*/onnxruntime)/__init__.py"
mkdir -p build/Linux/Release/dist
wheel pack -d build/Linux/Release/dist unpacked/*
"""


class Repository:
    def __init__(self, path, wheel=None):
        self.path = path
        path.mkdir()
        self.git("init", "-q", "-b", "main")
        (path / "kernel.c").write_text("int kernel(void) { return 1; }\n")
        if wheel:
            shutil.copy(wheel, path)

    def git(self, *arguments):
        command = ["git", "-C", self.path, "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, version, build=_BUILD):
        (self.path / "VERSION_NUMBER").write_text(version)
        (self.path / "build.sh").write_text(build)
        self.git("add", ".")
        self.git("commit", "-qm", version)
        return self.git("rev-parse", "HEAD")

"""A git repository that stands in for ONNX Runtime's, which takes hours to compile.

Its build.sh compiles one C file through the compiler cache, then repacks a real wheel under a version of its
own, so that a result shows which commit it came from.
"""

import functools
import io
import subprocess
import zipfile

_BUILD = """#!/bin/sh
set -e
echo "build.sh got: $*"
$CMAKE_C_COMPILER_LAUNCHER cc -c kernel.c
echo "compiler cache hits: $(ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ {n += $2} END {print n}')"
echo "__version__ = '$(cat VERSION_NUMBER)'" >> __init__.py
[ ! -e planted.py ] || cat planted.py >> __init__.py
python -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "a") as wheel: wheel.write("__init__.py", "onnxruntime/__init__.py")' ./*.whl
mkdir -p build/Linux/Release/dist
mv ./*.whl build/Linux/Release/dist
"""
_INIT = "onnxruntime/__init__.py"
_UNUSED = ("onnxruntime/capi/libonnxruntime.so", "onnxruntime/transformers/", "onnxruntime/quantization/")


def slimmed(wheel, folder):
    """A copy of a real wheel that installs faster: it lacks the C library and the tools that a CPU run never loads."""
    folder.mkdir()
    (folder / wheel.name).write_bytes(_without(wheel, _UNUSED))
    return folder / wheel.name


@functools.cache
def _without(wheel, prefixes):
    content = io.BytesIO()
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(content, "w") as copy:
        for member in source.infolist():
            if not member.filename.startswith(prefixes):
                copy.writestr(member, source.read(member), compresslevel=1)
    return content.getvalue()


class Repository:
    def __init__(self, path, wheel=None):
        self.path = path
        path.mkdir()
        self.git("init", "-q", "-b", "main")
        (path / "kernel.c").write_text("int kernel(void) { return 1; }\n")
        if wheel:
            (path / wheel.name).write_bytes(_without(wheel, _INIT))
            (path / "__init__.py").write_bytes(zipfile.Path(wheel, _INIT).read_bytes())

    def git(self, *arguments):
        command = ["git", "-C", self.path, "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, version, build=_BUILD):
        (self.path / "VERSION_NUMBER").write_text(version)
        (self.path / "build.sh").write_text(build)
        self.git("add", ".")
        self.git("commit", "-qm", version)
        return self.git("rev-parse", "HEAD")

"""Start a worker: `python boot.py BACKEND_MODULE DESCRIPTOR`, with - for standard input and output.

It imports the modeltests package by its path, so an interpreter given with --python sees none of the
packages that are installed beside it.
"""

import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("a worker needs Python 3.10 or later")
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("modeltests", here.parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["modeltests"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["modeltests"])

    reading, writing = map(os.dup, (0, 1) if sys.argv[2] == "-" else [int(sys.argv[2])] * 2)
    os.dup2(2, 1) if sys.argv[2] == "-" else os.close(int(sys.argv[2]))

    from modeltests.runner.worker.serve import serve

    serve(reading, writing, sys.argv[1])

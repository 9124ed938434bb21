"""Start a worker: `python boot.py DESCRIPTOR BACKEND_MODULE`.

It imports the modeltests package by its path, so an interpreter given with --python sees none of the
packages that are installed beside it.
"""

import importlib.util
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

    from modeltests.runner.worker.serve import serve

    serve(int(sys.argv[1]), sys.argv[2])

"""Start a worker: `python boot.py BACKEND_MODULE [forks] DESCRIPTOR`, with - for standard input and output.

It imports the modeltests package by its path, so an interpreter given with --python sees none of the
packages that are installed beside it.
"""

import gc
import importlib
import importlib.util
import os
import sys
from pathlib import Path

# What most runs need. It is imported before any fork, and before any task's time limit starts.
_PRELOADED = ("worker.probe", "accuracy.validation", "accuracy.reference.task", "accuracy.experiment", "timing.measure")

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("a worker needs Python 3.10 or later")
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("modeltests", here.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["modeltests"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["modeltests"])

    backend, *forks, channel = sys.argv[1:]
    reading, writing = map(os.dup, (0, 1) if channel == "-" else [int(channel)] * 2)
    if channel == "-":
        os.dup2(2, 1)
    else:
        os.close(int(channel))

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # workers share the cores, and its threads spin as they wait
    gc.disable()  # imports make little garbage, and looking for it takes a tenth of their time
    from modeltests.worker.forks import fork_on_request
    from modeltests.worker.serve import serve

    for name in _PRELOADED:
        importlib.import_module(f"modeltests.{name}")
    importlib.import_module(backend)
    gc.enable()
    if not forks:
        serve(reading, writing)
    else:
        os.close(writing)
        if (own := fork_on_request(reading)) is not None:
            serve(own, os.dup(own))

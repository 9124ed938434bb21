"""Plant a fault in the real runtime, inside the workers only."""

import os
import textwrap

_PRELUDE = """
import os, signal, sys, time

if any(word.endswith("boot.py") for word in sys.orig_argv):
    import numpy as np
    import onnxruntime

    Real = onnxruntime.InferenceSession

    class Base(Real):
        def __init__(self, path, settings, **options):
            self.path, self.calls = str(path), 0
            self.is_probe = self.path.endswith("probe.onnx")
            super().__init__(path, settings, **options)

{session}

    onnxruntime.InferenceSession = Session
"""


def plant(folder, session):
    """`session` defines `class Session(Base)`. Returns the variables that switch it on."""
    folder.mkdir(exist_ok=True)
    code = _PRELUDE.format(session=textwrap.indent(textwrap.dedent(session), "    "))
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


# The session reads its inputs from one buffer, which the next caller writes over. One caller at a time never sees that.
RACE = """
    class Session(Base):
        buffers = None

        def run(self, names, feeds, *more):
            if self.buffers is None or any(self.buffers[name].shape != value.shape for name, value in feeds.items()):
                self.buffers = {name: value.copy() for name, value in feeds.items()}
            for name, value in feeds.items():
                np.copyto(self.buffers[name], value)
            return super().run(names, self.buffers, *more)
"""

"""Another interpreter, with this one's ONNX Runtime and a change planted in it."""

import shlex
import sys

from tests.support.faults import plant

SLOWER = """
    class Session(Base):
        def run(self, *arguments):
            started = time.perf_counter()
            outputs = super().run(*arguments)
            end = started + (time.perf_counter() - started) * {factor}
            while time.perf_counter() < end:
                pass
            return outputs
"""


def build_with(folder, session):
    path = shlex.quote(plant(folder, session)["PYTHONPATH"])
    (folder / "python").write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {shlex.quote(sys.executable)} "$@"\n')
    (folder / "python").chmod(0o755)
    return folder / "python"

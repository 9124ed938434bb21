"""Clean up after a run that was killed outright: `python janitor.py SCRATCH MARKER`.

The run writes `+PID` or `-PID` to standard input as each worker starts and ends, and `done` at its own end. If the
input closes before that, the run has died, and the remaining workers and the scratch folder go too.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":
    if child := os.fork():  # Ray kills an actor's children along with it, but not theirs
        os.waitpid(child, 0)
        os._exit(0)
    groups: set[int] = set()
    for line in sys.stdin:
        if line == "done\n":
            os._exit(0)
        if line.startswith("+"):
            groups.add(int(line[1:]))
        else:
            groups.discard(int(line[1:]))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    scratch = Path(sys.argv[1])
    for _ in range(20):  # a dying worker may still write a file
        with suppress(OSError):
            for path in (left := [path for path in scratch.iterdir() if path.name != sys.argv[2]]):
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            if not left:  # the marker goes last, since the next run knows the folder by it
                shutil.rmtree(scratch)
        if not scratch.exists():
            break
        time.sleep(0.05)

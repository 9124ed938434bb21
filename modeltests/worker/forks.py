"""Fork workers from a process that has imported the runtime and run nothing, which takes milliseconds.

Each request is one line. `fork` comes with a worker's socket and log, and the answer is its process id.
For `poll PID`, the answer is its exit code, or `-` while it runs. `ready` only waits for an answer.
"""

import gc
import os
import socket
from contextlib import suppress
from pathlib import Path


def fork_on_request(descriptor: int) -> int | None:
    """Serve the parent's requests. Each child returns its socket; this process returns None at the end."""
    with socket.socket(fileno=descriptor) as parent, suppress(ConnectionError):
        if not _is_safe():
            return None
        gc.freeze()  # or each child's first collection would copy every page
        while True:
            request, descriptors, _, _ = socket.recv_fds(parent, 64, 2)
            if not request:
                return None
            if request.startswith(b"ready"):
                parent.sendall(b"yes\n")
                continue
            if request.startswith(b"poll"):
                pid, status = os.waitpid(int(request.split()[1]), os.WNOHANG)
                parent.sendall(b"%d\n" % os.waitstatus_to_exitcode(status) if pid else b"-\n")
                continue
            channel, log = descriptors
            if not (pid := os.fork()):
                os.setsid()
                os.dup2(log, 1)
                os.dup2(log, 2)
                os.close(log)
                os.set_inheritable(channel, False)
                return channel
            os.close(channel)
            os.close(log)
            parent.sendall(b"%d\n" % pid)
    return None


def _is_safe() -> bool:
    """Say whether no import has started a thread, which a child would lack. numpy's own stop at a fork."""
    if not (threads := Path("/proc/self/task")).is_dir():
        return False
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)
    return len(list(threads.iterdir())) == 1

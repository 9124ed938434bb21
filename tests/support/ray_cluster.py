"""A real Ray cluster on loopback, which reports nothing to anyone."""

import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.command import wait_for

# The `ray` command. On its own it lets a second node join only through the network card, and then listens there.
_RAY = """
from ray._private import ray_constants, services
ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda *_: "127.0.0.1"
from ray.scripts.scripts import main
main()
"""


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, env):
        self.home = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # short, since it holds sockets
        # Without this file, Ray asks the clouds' metadata addresses where it is, even with usage statistics off.
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        self.variables = {"HOME": str(self.home), "RAY_TMPDIR": str(self.home), "RAY_USAGE_STATS_ENABLED": "0"}
        self.variables |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this keeps it on loopback
        self.variables |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "1000"}
        self.variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        self._env, self._port, self._nodes = env | self.variables, _free_port(), {}
        self.address = f"127.0.0.1:{self._port}"

    def add(self, name, *flags, env=None, hiding=None):
        """The first is the head. A node cannot see the folder that it is `hiding`, where the system allows that."""
        head = ["--head", f"--port={self._port}", "--include-dashboard=false", "--no-monitor"]
        role = [f"--address={self.address}"] if self._nodes else head
        command = [sys.executable, "-c", _RAY, "start", "--block", "--disable-usage-stats", *role]
        command += ["--node-ip-address=127.0.0.1", f"--node-name={name}"]
        command += ["--object-store-memory=200000000"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0", *flags]
        if hiding and subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0:
            command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hiding, *command]
        variables = {**self._env, "MODELTESTS_MACHINE": name, "PYTHONUNBUFFERED": "1", **(env or {})}
        with (log := self.home / f"{name}.log").open("w") as output:
            self._nodes[name] = node = subprocess.Popen(
                command, env={key: str(value) for key, value in variables.items()}, stdout=output, stderr=output
            )
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, 60)
        assert node.poll() is None, log.read_text()

    def _processes(self, name):
        node = psutil.Process(self._nodes[name].pid)
        return [node, *node.children(recursive=True)]

    def kill(self, name):
        """Every process at once, as in a power cut."""
        family = self._processes(name) if self._nodes[name].poll() is None else []
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                with suppress(psutil.Error):
                    act(process)
        self._nodes[name].wait()

    def close(self):
        for name in reversed(self._nodes):
            self.kill(name)
        shutil.rmtree(self.home, ignore_errors=True)

"""A real MariaDB server of the tests' own."""

import getpass
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress

import pymysql
import pytest

from tests.support.command import wait_for

PASSWORD = "p@ss/w:rd %s"


@contextmanager
def mariadb():
    """Yields a function that makes an empty database, and returns its URL without the password."""
    if not (program := shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")):
        pytest.skip("MariaDB is not installed")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        spare.close()
        common = [
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--user={getpass.getuser()}",
            "--innodb-log-file-size=16M",
        ]
        subprocess.run(
            ["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"],
            check=True,
            capture_output=True,
        )
        listen = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        with subprocess.Popen([program, *common, *listen], stderr=subprocess.DEVNULL) as server:

            def connect():
                with suppress(pymysql.OperationalError):
                    return pymysql.connect(unix_socket=f"{folder}/socket", user="root")

            def create(name):
                root.execute(f"CREATE DATABASE {name}")
                root.execute(f"GRANT ALL ON {name}.* TO 'poster'@'127.0.0.1' IDENTIFIED BY %s", [PASSWORD])
                return f"mysql://poster@127.0.0.1:{port}/{name}"

            try:
                root = wait_for(connect).cursor()
                yield create
            finally:
                server.terminate()

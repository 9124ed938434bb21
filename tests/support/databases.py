"""A real MySQL or MariaDB server of the tests' own, with its default authentication and no TLS."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql
import pytest

from tests.support.command import wait_for

PASSWORD = "p@ss/w:rd %s é€"


def _mariadb(common):
    if not (program := shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")):
        pytest.skip("MariaDB is not installed")
    common = [*common, "--innodb-log-file-size=16M"]
    first = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
    return first, [program, *common]


def _mysql(common):
    program = os.environ.get("MODELTESTS_TEST_MYSQLD") or shutil.which("mysqld")
    if not program or Path(program).resolve().name == "mariadbd":
        pytest.skip("MySQL is not on PATH, and MODELTESTS_TEST_MYSQLD is not set")
    common = [*common, "--innodb-redo-log-capacity=8M", "--performance-schema=OFF", "--auto-generate-certs=OFF"]
    return [program, *common, "--initialize-insecure"], [program, *common, "--mysqlx=OFF", "--skip-log-bin"]


@contextmanager
def database_server(kind):
    """Yields a function that makes an empty database, and returns its URL without the password."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
        common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        first, start = {"mariadb": _mariadb, "mysql": _mysql}[kind](common)
        subprocess.run(first, check=True, capture_output=True)
        spare.close()
        listen = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        with subprocess.Popen([*start, *listen], stderr=subprocess.DEVNULL) as server:

            def connect():
                with suppress(pymysql.OperationalError):
                    return pymysql.connect(unix_socket=f"{folder}/socket", user="root")

            def create(name):
                root.execute(f"CREATE DATABASE {name}")
                root.execute(f"GRANT ALL ON {name}.* TO 'poster'@'127.0.0.1'")
                root.execute("FLUSH PRIVILEGES")  # MySQL needs the RSA exchange only for a login that it has not cached
                return f"mysql://poster@127.0.0.1:{port}/{name}"

            try:
                root = wait_for(connect).cursor()
                root.execute("CREATE USER 'poster'@'127.0.0.1' IDENTIFIED BY %s", [PASSWORD])
                yield create
            finally:
                server.kill()

"""Open the history: SQLite by default, MySQL or MariaDB by URL."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Dialect, Engine, NullPool, create_engine, event, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from modeltests.common.errors import MachineError, UserError
from modeltests.common.files import absolute
from modeltests.history import schema, tables
from modeltests.history.location import PASSWORD_VARIABLE, URL_VARIABLE, address_of

_PATIENCE_S = 300  # for another post to finish
# A scheme, USER:PASSWORD@, or USER@HOST/. Such text is no file's name, and is never shown.
_MISTYPED_URL = re.compile(r"^(mysql|mariadb|sqlite)(\+\w+)?(:|//)|:.*@|^[^/]*@.*/", re.IGNORECASE)
_FILE_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key")
_HARMLESS_OPTIONS = (*_FILE_OPTIONS, "ssl_verify_cert", "ssl_verify_identity", "ssl_check_hostname")
_FORMS = (
    f"--db and {URL_VARIABLE} take a file, sqlite:///FILE, or mysql://USER@HOST/DATABASE. Write it as one of these."
)


@contextmanager
def open_history(address: str | None, *, create: bool = False, migrate: bool = True) -> Iterator[Engine]:
    """Open the database, and `migrate` it to the newest version. Its errors, in the block too, become MachineError."""
    url = _url(address_of(address))
    is_file = url.drivername == "sqlite"
    shown = url.database if is_file else url.set(query={}).render_as_string(hide_password=True)
    if is_file and not Path(str(url.database)).exists():
        if not create:
            raise UserError(f"{shown}: there is no history here. Add a run with 'modeltests post', or check --db.")
        Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = _engine(url)
    try:
        if migrate:
            _migrate(engine)
        yield engine
    except UserError as error:
        raise type(error)(f"{shown}: {error}") from None
    except SQLAlchemyError as error:
        suspects = "the file and the disk" if is_file else f"the server, --db and {PASSWORD_VARIABLE}"
        cause = getattr(error, "orig", None) or error.args[0]  # the error's own text would add the whole statement
        raise MachineError(f"{shown}: {cause}. Nothing was changed. Check {suspects}.") from None
    finally:
        engine.dispose()


@contextmanager
def writing(engine: Engine) -> Iterator[Connection]:
    """Begin a transaction, and take the lock that every writer needs, so that it is the only one that writes."""
    with engine.begin() as connection:
        connection.execute(tables.version.update().values(version=tables.version.c.version))
        yield connection


def shown_address(address: str) -> str:
    """Write a database's address as --db takes it, with no password."""
    url = _url(address)
    if url.drivername == "sqlite":
        return str(url.database)
    options = {key: value for key, value in url.query.items() if key in _HARMLESS_OPTIONS}
    return URL.create("mysql", url.username, None, url.host, url.port, url.database, options).render_as_string()


def _url(address: str) -> URL:
    if "://" not in address:
        if _MISTYPED_URL.search(address):
            raise UserError(_FORMS)
        return URL.create("sqlite", database=str(absolute(address)))
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() == "sqlite" and url.database:
        return URL.create("sqlite", database=str(absolute(url.database)))
    if url.get_backend_name() not in ("mysql", "mariadb") or not url.database or "@" in (url.host or ""):
        raise UserError(_FORMS)
    return url.set(drivername="mysql+pymysql", password=url.password or os.environ.get(PASSWORD_VARIABLE) or None)


def _engine(url: URL) -> Engine:
    if url.drivername != "sqlite":
        patient = {"charset": "utf8mb4", "init_command": f"SET innodb_lock_wait_timeout={_PATIENCE_S}"}
        try:
            engine = create_engine(url, poolclass=NullPool, connect_args=patient)
        except (ValueError, TypeError) as error:
            raise UserError(f"--db has an option that MySQL's driver cannot take ({error}). Remove it.") from None
        event.listen(engine, "do_connect", _log_in)
        return engine
    # Python's driver would commit around each change of the schema, so transactions are begun here.
    engine = create_engine(url, poolclass=NullPool, connect_args={"timeout": _PATIENCE_S, "isolation_level": None})
    event.listen(engine, "begin", lambda c: c.exec_driver_sql(f"BEGIN {c.get_execution_options().get('lock', '')}"))
    return engine


def _log_in(dialect: Dialect, _record: object, arguments: list[Any], options: dict[str, Any]) -> Any:
    """Connect to a server. The driver raises errors of every kind here, such as for a reply that is not MySQL's."""
    password = os.fsencode(options.get("password", ""))  # the driver would encode text as Latin-1
    try:
        return dialect.connect(*arguments, **{"read_timeout": 2 * _PATIENCE_S, **options, "password": password})
    except Exception as error:
        raise SQLAlchemyError(f"cannot connect: {error}") from None


def _migrate(engine: Engine) -> None:
    newest = len(schema.MIGRATIONS)
    with engine.connect() as connection:
        if _version(connection) == newest:
            return
    with engine.connect() as connection, connection.execution_options(lock="IMMEDIATE").begin():
        if engine.dialect.name != "sqlite":  # it lasts as long as the connection
            connection.exec_driver_sql(f"SELECT GET_LOCK('modeltests_migration', {_PATIENCE_S})")
        for reached, step in list(enumerate(schema.MIGRATIONS, 1))[_version(connection) :]:
            step(connection)
            connection.execute(tables.version.delete())
            connection.execute(tables.version.insert().values(version=reached))
            if engine.dialect.name != "sqlite":
                connection.exec_driver_sql("COMMIT")


def _version(connection: Connection) -> int:
    known = inspect(connection).has_table(tables.version.name)
    found = int(connection.scalar(select(tables.version.c.version)) or 0) if known else 0
    if found > len(schema.MIGRATIONS):
        raise UserError(f"this history is of version {found}, which is too new. Upgrade modeltests.")
    return found

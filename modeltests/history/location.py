"""Say where the history is. This imports nothing heavy, so that any command can ask."""

import os
from pathlib import Path

import platformdirs

from modeltests.common.files import absolute

URL_VARIABLE, PASSWORD_VARIABLE = "MODELTESTS_DB", "DASHBOARD_MYSQL_ORT_PASSWORD"


def address_of(database: str | None) -> str:
    """Give the file or URL that the user named, or else the default file."""
    return database or os.environ.get(URL_VARIABLE) or str(Path(platformdirs.user_data_dir("modeltests"), "history.db"))


def has_history(database: str | None) -> bool:
    """Say whether there is a history to open. A server, and a `database` that is given, are taken to exist."""
    address = address_of(database).removeprefix("sqlite:///")
    return bool(database) or "://" in address or absolute(address).exists()

"""The tables of the history, as the newest version has them."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Double, Integer, MetaData, String, Table, Text

from modeltests.common.text import without_credentials

metadata = MetaData()


def stored_notes(notes: Mapping[str, str]) -> str:
    """Write a run's notes for their column, with only the harmless parts of their URLs."""
    return json.dumps({key: without_credentials(text) for key, text in notes.items()})


def _table(name: str, *columns: Column[Any], **options: Any) -> Table:
    options |= {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
    return Table(f"modeltests_{name}", metadata, *columns, **options)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


version = _table("version", _key("version", Integer))
runs = _table(
    "runs",
    _key("number", Integer),
    Column("digest", String(64), nullable=False, unique=True),
    *_required(DateTime, "posted", "started", "commit_date"),
    *_required(Text, "model_group", "branch", "commit_id", "pipeline_commit", "url"),
    Column("notes", Text, nullable=False),  # JSON: what else the poster said of the build
    Column("complete", Boolean, nullable=False),
)
environments = _table("environments", _key("id", String(12)), Column("facts", Text, nullable=False))
series = _table(
    "series",
    _key("id", BigInteger),
    *_required(Text, "branch", "suite", "model", "content", "target", "variant", "device"),
)
results = _table(
    "results",
    _key("series", BigInteger),
    Column("run", Integer, primary_key=True, autoincrement=False, index=True),
    Column("environment", String(12), nullable=False),
    Column("status", String(16), nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("message", Text, nullable=False),
    Column("unstable", Boolean, nullable=False),
    *(
        Column(name, Double)
        for name in ("median_ms", "mean_ms", "p90_ms", "session_ms", "gpu_mib", "host_mib", "tolerance_used")
    ),
    sqlite_with_rowid=False,
)
accepted = _table(
    "accepted",
    _key("series", BigInteger),
    _key("run", Integer),
    Column("accepted", DateTime, nullable=False),
    Column("reason", Text, nullable=False),
    Column("level_ms", Double, nullable=False),  # nothing much slower is accepted with it; for a mean, a ratio
)
workloads = _table("workloads", _key("series", BigInteger), _key("workload", String(64)))  # each that it has timed
FILES = "files "  # starts a row of `workloads` that gives the hash of a series' files, if its content covers draws too
roundings = _table(  # for a calibrated result, the highest of its errors over what rounding explains
    "roundings",
    _key("series", BigInteger),
    _key("run", Integer),
    Column("ratio", Double, nullable=False),
    sqlite_with_rowid=False,
)
set_aside = _table(
    "set_aside",
    _key("series", BigInteger),
    _key("run", Integer),
    _key("kind", String(16)),
    Column("accepted", DateTime, nullable=False),
    Column("reason", Text, nullable=False),
)

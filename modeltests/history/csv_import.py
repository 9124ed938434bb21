"""Read a folder of the old harness's CSV files as a run."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from modeltests.common.config import read_text
from modeltests.common.errors import UserError
from modeltests.results.old_names import LABELS
from modeltests.results.records import Environment, GpuState, Latency, Result, Run, RunInfo, Status, Timing

_KINDS = ("status", "latency", "session", "fail", "specs")
_OF_2021 = {"cpu": "cpu", "cuda": "cuda", "trtep": "tensorrt", "tensorrt": "tensorrt", "standalonetrt": "trt-native"}
_FIGURES = {"mean": "mean", "90th": "p90", "memory": "memory", "second session": "warm", "session": "session"}

Cells = dict[tuple[str, str], dict[str, str]]  # by model and target, then by what the cell holds


def csv_files(folder: Path) -> dict[str, Path]:
    """The old script knew them by a part of their names."""
    found = {kind: sorted(folder.glob(f"*{kind}*.csv")) for kind in _KINDS}
    return {kind: paths[-1] for kind, paths in found.items() if paths}


def read_csv_folder(folder: Path) -> Run:
    files, cells = csv_files(folder), Cells()
    for kind in ("status", "latency", "session"):
        for model, target, what, text in _cells(files[kind]) if kind in files else ():
            cells.setdefault((model, target), {})[what] = text
    for row in _rows(files["fail"])[1:] if "fail" in files else ():
        if len(row) >= 4 and (failed_on := _target(row[1])):
            cells.setdefault((_name(row[0]), failed_on), {}).update(status="fail", kind=row[2], message=row[3])
    specs = {
        row[1].lower(): row[2] or None for row in (_rows(files["specs"]) if "specs" in files else ()) if len(row) >= 3
    }
    host = Environment(cpu=specs.get("cpu"))
    gpu = replace(host, gpu=specs.get("gpu") or "an unknown GPU", tensorrt=specs.get("tensorrt"))
    gpu = replace(gpu, cuda=specs.get("cuda"), cudnn=specs.get("cudnn"))
    written = datetime.fromtimestamp(max(path.stat().st_mtime for path in files.values()), timezone.utc)
    try:
        results = [
            _result(folder.name, *pair, (host if pair[1] == "cpu" else gpu).id, found) for pair, found in cells.items()
        ]
    except ValueError as error:
        raise UserError(f"{folder}: a cell of its CSV files is not a number ({error}). Mend or clear it.") from None
    return Run(
        RunInfo(written.isoformat(), complete=True, problem=None), {each.id: each for each in (host, gpu)}, results
    )


def _rows(path: Path) -> list[list[str]]:
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(read_text(path))) if row]
    except csv.Error as error:
        raise UserError(f"{path}: not a CSV file ({error}). Get a fresh copy.") from None


def _cells(path: Path) -> Iterator[tuple[str, str, str, str]]:
    header, *rows = _rows(path) or [[]]
    for row in (row for row in rows if row != header):  # the old script appended, header and all
        for title, text in zip(header[1:], row[1:], strict=False):
            label, _, about = title.partition("\n")
            what = next(
                (name for words, name in _FIGURES.items() if words in about and "gain" not in about),
                "" if about else "status",
            )
            if text and what and (target := _target(label)):
                yield _name(row[0]), target, what, text


def _name(cell: str) -> str:
    return re.sub(r"^'(?=[=+@-])", "", cell)


def _target(label: str) -> str | None:
    if known := next((target for target, old in LABELS.items() if old == label.strip()), None):
        return known
    bare = re.sub(r"executionprovider|fp16|fp32|[\W_]", "", label.lower())
    return _OF_2021[bare] + "-fp16" * ("fp16" in label.lower() and bare != "cpu") if bare in _OF_2021 else None


def _result(suite: str, model: str, target: str, environment: str, found: dict[str, str]) -> Result:
    failed = found.get("status", "").lower() == "fail"
    status = Status.PASS if not failed else Status.MISMATCH if "accuracy" in found.get("kind", "") else Status.ERROR
    figures = {name: float(found[name]) for name in _FIGURES.values() if found.get(name, "n/a").lower() != "n/a"}
    figures = {name: value for name, value in figures.items() if math.isfinite(value)}
    timing = None
    if "mean" in figures and not failed:  # there is no median, so the mean stands for it
        mean, p90 = figures["mean"], figures.get("p90", figures["mean"])
        memory = GpuState(figures["memory"], None, None, [], None) if "memory" in figures else None
        timing = Timing(1000 * figures.get("session", 0), 0, Latency(mean, p90, p90, mean, 0), gpu=memory)
    return Result(suite, model, target, {}, environment, "", status, found.get("message", ""), timing=timing)

"""Read a folder of the old harness's CSV files as a run. What is not understood is refused, and never a pass."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from itertools import zip_longest
from pathlib import Path

from modeltests.common.config import read_text
from modeltests.common.errors import UserError
from modeltests.results.old_names import ACL, ACL_LABEL, LABELS
from modeltests.results.records import Environment, GpuState, Latency, Result, Status, Timing
from modeltests.results.run import Run, RunInfo

log = logging.getLogger(__name__)

_KINDS = ("status", "latency", "session", "fail", "specs")
_BY_LABEL = {label.lower(): target for target, label in (LABELS | {ACL: ACL_LABEL}).items()}
_OF_2021 = {"cpu": "cpu", "cuda": "cuda", "trt": "tensorrt", "tensorrt": "tensorrt", "standalonetrt": "trt-native"}
_FIGURES = {"mean": "mean", "90th": "p90", "memory": "memory", "second session": "warm", "session": "session"}
_VERDICTS = {"pass": "pass", "passed": "pass", "fail": "fail", "failed": "fail", "error": "fail"}
_FAIL_COLUMNS = ("model", "ep", "error type", "error message")
_NO_FIGURE = ("n/a", "nan", "inf")
_NUMBER = r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"

Cells = dict[tuple[str, str], dict[str, str]]  # by model and target, then by what the cell holds
_Row = tuple[str, dict[str, str]]  # its place in the file, and its cells by their titles


def csv_files(folder: Path) -> dict[str, Path]:
    """Find the file of each kind. The old script knew them by a part of their names."""
    paths = sorted(folder.glob("[!.~]*.[cC][sS][vV]"))
    return {kind: path for kind in _KINDS for path in paths if kind in path.stem.lower()}


def read_csv_folder(folder: Path) -> Run:
    """Build a run from the CSV files in a folder. Raises UserError for a cell that is not understood."""
    files, cells, problem = csv_files(folder), Cells(), None
    for kind in ("status", "latency", "session"):
        read = _verdicts if kind == "status" else _figures
        for model, target, what, text in read(files[kind]) if kind in files else ():
            cells.setdefault((model, target), {})[what] = text
    for place, row in _rows(files["fail"], *_FAIL_COLUMNS) if "fail" in files else ():
        model, label, kind, message = (row[title] for title in _FAIL_COLUMNS)
        if model or label:
            found = cells.setdefault((_name(place, model), _known_target(place, label)), {})
            found.update(status="fail", kind=kind.lower(), message=message)
        else:
            problem = message or kind
    for (model, target), found in cells.items():
        if "status" in files and "mean" in found and "status" not in found:
            raise UserError(f"{files['status']}: {model} was timed on {target}, and has no status. Write Pass or Fail.")
    listed = _rows(files["specs"], "spec", "version") if "specs" in files else []
    specs = {row["spec"].lower(): row["version"] or None for _, row in listed}
    host = Environment(cpu=specs.get("cpu"))
    gpu = replace(host, gpu=specs.get("gpu") or "an unknown GPU", tensorrt=specs.get("tensorrt"))
    gpu = replace(gpu, cuda=specs.get("cuda"), cudnn=specs.get("cudnn"))
    written = datetime.fromtimestamp(max(path.stat().st_mtime for path in files.values()), timezone.utc)
    results = [
        _result(folder.name, model, target, (gpu if target in LABELS and target != "cpu" else host).id, found)
        for (model, target), found in cells.items()
        if "status" in found or "mean" in found  # a session that was created shows no more than that
    ]
    info = RunInfo(written.isoformat(), complete=not problem, problem=problem)
    return Run(info, {each.id: each for each in (host, gpu)}, results)


def _rows(path: Path, *required: str) -> list[_Row]:
    """Read the rows below the header, which is the first row that has the required titles."""
    if not (text := read_text(path)).strip():
        return []
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
        try:
            if header := next((row for row in rows if len(row) > 1 and {*map(str.lower, row)} >= {*required}), None):
                placed = ((f"{path}: line {reader.line_num}", row) for row in rows if row != header)  # it was appended
                titles = [title.lower() if title.lower() in required else title for title in header]
                return [(place, _by_title(place, titles, row)) for place, row in placed]
        except csv.Error as error:
            raise UserError(f"{path}: not a CSV file ({error}). Get a fresh copy.") from None
    raise UserError(f"{path}: it has no header with {', '.join(required)}. Save it with its header, and with commas.")


def _by_title(place: str, titles: list[str], row: list[str]) -> dict[str, str]:
    cells: dict[str, str] = {}
    for title, cell in zip_longest(titles, row, fillvalue=""):
        if cell and (not title or cells.get(title)):
            raise UserError(f"{place}: '{cell}' has no column of its own. Mend the row or the header.")
        cells[title] = cell or cells.get(title, "")
    return cells


def _verdicts(path: Path) -> Iterator[tuple[str, str, str, str]]:
    for place, row in _rows(path, "model"):
        model = _name(place, row.pop("model"))
        for label, text in row.items():
            if text and text.lower() not in _VERDICTS:
                raise UserError(f"{place}: '{text}' under {label} is no status. Write Pass or Fail, or clear the cell.")
            if text:
                yield model, _known_target(place, label), "status", _VERDICTS[text.lower()]


def _figures(path: Path) -> Iterator[tuple[str, str, str, str]]:
    rows, columns = _rows(path, "model"), {}
    for title in rows[0][1] if rows else ():
        about = re.search("|".join(["peak memory", *_FIGURES]), title.lower())
        if about and "gain" not in title.lower() and (target := _target(title[: about.start()].strip())):
            columns[title] = target, _FIGURES[about[0].removeprefix("peak ")]
        elif title not in ("model", "") and "gain" not in title.lower():
            log.warning("%s: the column '%s' is not known, so it is not read", path, " ".join(title.split()))
    for place, row in rows:
        model = _name(place, row["model"])
        for title, (target, what) in columns.items():
            if (text := row[title]) and text.lower() not in _NO_FIGURE:
                if not (re.fullmatch(_NUMBER, text) and float(text) < math.inf):
                    raise UserError(f"{place}: '{text}' is not a number. Write it like 1234.5, or clear the cell.")
                yield model, target, what, text


def _name(place: str, cell: str) -> str:
    if not cell:
        raise UserError(f"{place}: this row names no model. Name one, or delete the row.")
    return re.sub(r"^'(?=[=+@-])", "", cell)


def _known_target(place: str, label: str) -> str:
    if target := _target(label):
        return target
    raise UserError(f"{place}: '{label}' is no provider's label. Write one of {', '.join(LABELS.values())}.")


def _target(label: str) -> str | None:
    if label.lower() in _BY_LABEL:
        return _BY_LABEL[label.lower()]
    bare = re.sub(r"executionprovider|fp16|fp32|[\W_]", "", label.lower()).removesuffix("ep")
    if bare in _OF_2021:
        return _OF_2021[bare] + "-fp16" * ("fp16" in label.lower() and bare != "cpu")
    return label if re.fullmatch(r"\w+ExecutionProvider", label) else None


def _result(suite: str, model: str, target: str, environment: str, found: dict[str, str]) -> Result:
    failed = found.get("status") == "fail"
    status = Status.PASS if not failed else Status.MISMATCH if "accuracy" in found.get("kind", "") else Status.ERROR
    figures = {name: float(found[name]) for name in _FIGURES.values() if name in found}
    timing = None
    if "mean" in figures and not failed:  # there is no median, so the mean stands for it
        mean, p90 = figures["mean"], figures.get("p90", figures["mean"])
        memory = GpuState(figures["memory"], None, None, [], None) if "memory" in figures else None
        timing = Timing(1000 * figures.get("session", 0), 0, Latency(mean, p90, p90, mean, 0), gpu=memory)
    return Result(suite, model, target, {}, environment, "", status, found.get("message", ""), timing=timing)

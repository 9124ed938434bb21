"""Read a folder of the old harness's CSV files as a run. What is not understood is refused, and never a pass."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from itertools import chain, zip_longest
from pathlib import Path

from modeltests.common.config import read_text
from modeltests.common.errors import UserError
from modeltests.old_harness.names import ACL, ACL_LABEL, LABELS
from modeltests.results.records import Environment, GpuState, Latency, Result, Status, Timing
from modeltests.results.run import Run, RunInfo

log = logging.getLogger(__name__)

_KINDS = ("status", "latency", "session", "fail", "specs")
_BY_LABEL = {label.lower(): target for target, label in (LABELS | {ACL: ACL_LABEL}).items()}
_BY_OLDEST_LABEL = {
    "cpu": "cpu",
    "cuda": "cuda",
    "trt": "tensorrt",
    "tensorrt": "tensorrt",
    "standalonetrt": "trt-native",
}
_FIGURES = {"mean": "mean", "90th": "p90", "memory": "memory", "second session": "warm", "session": "session"}
_STATUSES = {
    "pass": "pass",
    "passed": "pass",
    "fail": "fail",
    "failed": "fail",
    "error": "fail",
    "unchecked": "unchecked",
}
_FAIL_COLUMNS = ("model", "ep", "error type", "error message")
_NO_FIGURE = ("n/a", "nan", "inf")
_NUMBER = r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_NO_STATUS = "Write Pass or Fail, clear the cell, or call the column Remarks."
_TOTAL = re.compile(r"((grand |sub-?)?totals?|average):?", re.IGNORECASE)
_REMARKS = re.compile(r"remark|comment|note", re.IGNORECASE)

Cells = dict[tuple[str, str], dict[str, str]]  # by model and target, then by what the cell holds
_Row = tuple[str, dict[str, str]]  # its place in the file, and its cells by their titles
_Cell = tuple[str, tuple[str, ...], str]  # its place, what it is about, and what it says


def csv_files(folder: Path) -> dict[str, list[Path]]:
    """Find the files of each kind. The old script knew them by a part of their names."""
    paths = sorted(folder.glob("[!.~]*.[cC][sS][vV]"))
    return {kind: [path for path in paths if kind in path.stem.lower()] for kind in _KINDS}


def read_csv_folder(folder: Path) -> Run:
    """Build a run from the CSV files in a folder, joining those of one kind.

    Raises UserError for a cell that is not understood, or that contradicts another.
    """
    files, problem = csv_files(folder), None
    readers = {"status": _statuses, "latency": _figures, "session": _figures}
    cells = Cells()
    listed = (cell for kind, read in readers.items() for path in files[kind] for cell in read(path))
    for (model, target, what), text in _agreed(listed).items():
        cells.setdefault((model, target), {})[what] = text
    for place, row in (row for path in files["fail"] for row in _rows(path, *_FAIL_COLUMNS)):
        model, label, kind, message = (row[title] for title in _FAIL_COLUMNS)
        if _TOTAL.fullmatch(model) and not _target(label):
            continue
        if model or label:
            found = cells.setdefault((_name(place, model), _known_target(place, label)), {})
            unchecked = kind.lower() == "unchecked" and found.get("status") != "fail"
            found.update(status="unchecked" if unchecked else "fail", kind=kind.lower(), message=message)
        else:
            problem = message or kind
    cells = _without_totals(folder, cells)
    for (model, target), found in cells.items():
        if files["status"] and "mean" in found and "status" not in found:
            raise UserError(
                f"{files['status'][0]}: {model} was timed on {target}, and has no status. Write Pass or Fail."
            )
    specs = {name: version for (name,), version in _agreed(_specs(files["specs"])).items()}
    host = Environment(cpu=specs.get("cpu"))
    gpu = replace(host, gpu=specs.get("gpu") or "an unknown GPU", tensorrt=specs.get("tensorrt"))
    gpu = replace(gpu, cuda=specs.get("cuda"), cudnn=specs.get("cudnn"))
    written = datetime.fromtimestamp(max(path.stat().st_mtime for path in chain(*files.values())), timezone.utc)
    results = [
        _result(folder.name, model, target, (gpu if target in LABELS and target != "cpu" else host).id, found)
        for (model, target), found in cells.items()
        if "status" in found or "mean" in found  # a session that was created shows no more than that
    ]
    info = RunInfo(written.isoformat(), complete=not problem, problem=problem)
    return Run(info, {each.id: each for each in (host, gpu)}, results)


def _without_totals(folder: Path, cells: Cells) -> Cells:
    """Leave out the rows that sum up the others. One that failed may be a model of that name, and is kept."""
    failed = {model for (model, _), found in cells.items() if found.get("status", "pass") != "pass"}
    totals = {model for model, _ in cells if _TOTAL.fullmatch(model)} - failed
    for name in sorted(totals):
        log.warning("%s: the row '%s' is taken for a summary, so it is not read", folder, name)
    return {key: found for key, found in cells.items() if key[0] not in totals}


def _agreed(cells: Iterable[_Cell]) -> dict[tuple[str, ...], str]:
    """Give what the cells say, by what they are about. Two that disagree are refused, since either may be right."""
    first: dict[tuple[str, ...], tuple[str, str]] = {}
    for place, about, text in cells:
        earlier_place, earlier = first.setdefault(about, (place, text))
        if earlier != text:
            raise UserError(
                f"{place}: {', '.join(about)} is '{text}' here, and '{earlier}' in {earlier_place}. "
                "Keep the files and rows of one run only."
            )
    return {about: text for about, (_, text) in first.items()}


def _specs(paths: Iterable[Path]) -> Iterator[_Cell]:
    for path in paths:
        for place, row in _rows(path, "spec", "version"):
            if row["version"]:
                yield place, (row["spec"].lower(),), row["version"]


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


def _statuses(path: Path) -> Iterator[_Cell]:
    if not (rows := _rows(path, "model")):
        return
    labels = []
    for title in rows[0][1]:
        if title in ("model", ""):
            continue
        if _target(title) or not _REMARKS.search(title):
            labels.append(title)
        else:
            _warn_of_column(path, title)
    for place, row in rows:
        model = _name(place, row["model"])
        for label in labels:
            text = row[label]
            if text and text.lower() not in _STATUSES:
                if _TOTAL.fullmatch(model):
                    continue
                raise UserError(f"{place}: '{text}' under {label} is no status. {_NO_STATUS}")
            if text:
                yield place, (model, _known_target(place, label), "status"), _STATUSES[text.lower()]


def _figures(path: Path) -> Iterator[_Cell]:
    if not (rows := _rows(path, "model")):
        return
    columns = {}
    for title in rows[0][1]:
        about = re.search("|".join(["peak memory", *_FIGURES]), title.lower())
        if about and "gain" not in title.lower() and (target := _target(title[: about.start()].strip())):
            columns[title] = target, _FIGURES[about[0].removeprefix("peak ")]
        elif title not in ("model", "") and "gain" not in title.lower():
            _warn_of_column(path, title)
    for place, row in rows:
        model = _name(place, row["model"])
        for title, (target, what) in columns.items():
            if (text := row[title]) and text.lower() not in _NO_FIGURE:
                if not (re.fullmatch(_NUMBER, text) and float(text) < math.inf):
                    if _TOTAL.fullmatch(model):
                        continue
                    raise UserError(f"{place}: '{text}' is not a number. Write it like 1234.5, or clear the cell.")
                yield place, (model, target, what), repr(float(text))


def _warn_of_column(path: Path, title: str) -> None:
    log.warning("%s: the column '%s' is not known, so it is not read", path, " ".join(title.split()))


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
    if bare in _BY_OLDEST_LABEL:
        in_fp16 = "fp16" in label.lower() and bare != "cpu"
        return f"{_BY_OLDEST_LABEL[bare]}-fp16" if in_fp16 else _BY_OLDEST_LABEL[bare]
    return label if re.fullmatch(r"\w+ExecutionProvider", label) else None


def _result(suite: str, model: str, target: str, environment: str, found: dict[str, str]) -> Result:
    failed = found.get("status") == "fail"
    if failed:
        status = Status.MISMATCH if "accuracy" in found.get("kind", "") else Status.ERROR
    else:
        status = Status(found.get("status", "pass"))
    figures = {name: float(found[name]) for name in _FIGURES.values() if name in found}
    timing = None
    if "mean" in figures and not failed:  # there is no median, so the mean stands for it
        mean, p90 = figures["mean"], figures.get("p90", figures["mean"])
        memory = GpuState(figures["memory"], None, None, [], None) if "memory" in figures else None
        timing = Timing(1000 * figures.get("session", 0), 0, Latency(mean, p90, p90, mean, 0), gpu=memory)
    return Result(suite, model, target, {}, environment, "", status, found.get("message", ""), timing=timing)

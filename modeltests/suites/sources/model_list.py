"""Model lists: JSON files that name models and their test data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeltests.common.config import Node, read_json
from modeltests.common.files import absolute, in_any_case
from modeltests.old_harness.paths import outside_the_container, zoo_model_in
from modeltests.suites.case import Case, InputHint, Remote
from modeltests.suites.discovery.case_data import case_with_data
from modeltests.suites.discovery.folders import data_beside, data_under, scan
from modeltests.suites.downloads import archives
from modeltests.suites.downloads.remote import file_name, not_downloaded
from modeltests.suites.ort_format import is_ort
from modeltests.suites.sources import zoo
from modeltests.suites.workspace import Workspace

FORMAT = 1
_ROOT = "root_working_directory"
_KEYS = [
    "model_name",
    "working_directory",
    "model_path",
    "test_data_path",
    "model_path_fp16",
    "test_data_path_fp16",
    "original_path",
    "url",
    "sha256",
    "bytes",
    "inputs",
    "state",
    "options",
    "session",
    "tags",
]

Fields = dict[str, Node]


def read_model_list(path: Path, workspace: Workspace) -> list[Case]:
    """Make a case of each entry of a list. Raises UserError for a list that is malformed."""
    top = read_json(path)
    if not top.is_list():
        fields = top.fields(["format", "models", "$schema"], required=["models"])
        if "format" in fields:
            fields["format"].require_format(FORMAT)
        top = fields["models"]
    root, cases = ".", []
    for entry in top.items():
        written = {key.strip().lower() for key in entry.entries()}
        if _ROOT in written:
            root = entry.fields([_ROOT])[_ROOT].path()
            continue
        fields = entry.fields(_KEYS, required=["model_name", "sha256" if "url" in written else "model_path"])
        relative = Path(root, fields["working_directory"].path() if "working_directory" in fields else ".")
        named = Case(path.stem, fields["model_name"].name(), path)
        folders = [path.parent / relative, *(top / outside_the_container(relative) for top in workspace.roots)]
        cases.append(_case(named, [in_any_case(absolute(folder)) for folder in folders], fields, workspace))
    return cases


def _case(named: Case, folders: list[Path], fields: Fields, workspace: Workspace) -> Case:
    """Make the case of one entry, whose working directory may be any of `folders`."""
    if stray := next((key for key in ("sha256", "bytes") if key in fields and "url" not in fields), None):
        raise fields[stray].error("it needs a url beside it.")
    if "url" in fields:
        folder = next((folder for folder in folders if folder.is_dir()), folders[0])
        case = _remote(named, folder, fields, workspace)
    else:
        folder, case = _local(named, folders, fields, workspace)
    if "original_path" in fields:
        original = _with_files(named, folder, fields["original_path"], None)
        case = replace(case, original=original.model, problem=case.problem or original.problem)
    if "model_path_fp16" in fields:
        fp16 = _with_files(named, folder, fields["model_path_fp16"], fields.get("test_data_path_fp16"))
        if fp16.data_sets and not fp16.has_outputs():
            problem = fields["test_data_path_fp16"].error("it holds no outputs. Add them, or remove the key.")
            fp16 = replace(fp16, problem=str(problem))
        case = replace(case, fp16=fp16)
    elif "test_data_path_fp16" in fields:
        raise fields["test_data_path_fp16"].error("it needs a model_path_fp16 beside it.")
    return replace(
        case,
        options=tuple(_options(fields["options"])) if "options" in fields else (),
        session_settings=tuple(_session_settings(fields["session"])) if "session" in fields else (),
        hints={name: _hint(node) for name, node in fields["inputs"].entries().items()} if "inputs" in fields else {},
        state=_state(fields["state"]) if "state" in fields else None,
        tags=tuple(tag.name() for tag in fields["tags"].one_or_more()) if "tags" in fields else case.tags,
    )


def _local(named: Case, folders: list[Path], fields: Fields, workspace: Workspace) -> tuple[Path, Case]:
    models = {folder: _inside(folder, fields["model_path"]) for folder in folders}
    holding = {model.resolve(): folder for folder, model in models.items() if model.is_file()}
    if len(holding) > 1:
        problem = f"it could be {' or '.join(map(str, holding))}. Give an absolute {_ROOT}."
        return folders[0], replace(named, problem=str(fields["model_path"].error(problem)))
    folder = next(iter(holding.values()), None) or next((each for each in folders if each.is_dir()), folders[0])
    if not holding and (case := _from_the_zoo(named, folder, workspace)):
        return folder, case
    case = _with_files(named, folder, fields["model_path"], fields.get("test_data_path"))
    if "test_data_path" not in fields and not case.problem:
        case = case_with_data(case.suite, case.id, case.model, data_beside(case.model))
    return folder, case


def _from_the_zoo(named: Case, folder: Path, workspace: Workspace) -> Case | None:
    """Find a zoo model by its name, since ONNX Runtime's own list gives paths in archives that have since changed."""
    entry = next((each for each in zoo.read_index() if each.name == named.id), None) if zoo_model_in(folder) else None
    if entry and not folder.exists():
        return replace(zoo.case_of(entry, workspace), suite=named.suite)
    found = [case for case in scan(folder, named.suite) if not is_ort(case.model)] if entry else []
    return replace(found[0], id=named.id) if len(found) == 1 else None


def _remote(named: Case, folder: Path, fields: Fields, workspace: Workspace) -> Case:
    url = fields["url"].name()
    if not url.startswith(("http://", "https://", "file:")):
        raise fields["url"].error("it must start with https://, http:// or file:. For a local file, use model_path.")
    try:
        name = file_name(url)
    except ValueError as error:
        raise fields["url"].error(f"it is malformed ({error}). Mend it.") from None
    if "model_path" in fields and not name.lower().endswith(archives.SUFFIXES):
        raise fields["model_path"].error("beside a url, it names a model inside an archive. Remove it.")
    size = int(fields["bytes"].number()) if "bytes" in fields else None
    remote = Remote(url, fields["sha256"].sha256(), size, fields["model_path"].path() if "model_path" in fields else "")
    case = replace(named, model=not_downloaded(workspace))
    if "test_data_path" in fields:
        case = _with_data(case, folder, fields["test_data_path"])
    return replace(case, remote=remote, pinned="test_data_path" not in fields)


def _with_files(case: Case, folder: Path, model_path: Node, data_path: Node | None) -> Case:
    case = replace(case, model=_inside(folder, model_path))
    if not case.model.is_file():
        return replace(case, problem=str(model_path.error(f"no file {case.model}. Fix the path.")))
    return _with_data(case, folder, data_path) if data_path else case


def _with_data(case: Case, folder: Path, data_path: Node) -> Case:
    data = data_under(data_folder := _inside(folder, data_path))
    missing = data_path.error(f"no data set under {data_folder}. Fix the path, or remove the key.")
    return case_with_data(case.suite, case.id, case.model, data, "" if data else str(missing), data_folder)


def _hint(node: Node) -> InputHint:
    fields = node.fields(["shape", "range", "value"])
    if not fields or {"range", "value"} <= fields.keys():
        raise node.error("give it a shape, and either a range or a value.")
    span = [bound.number(least=-math.inf) for bound in fields["range"].items()] if "range" in fields else None
    if span is not None and (len(span) != 2 or span[0] > span[1]):
        raise fields["range"].error("expected the least and the greatest value, such as [0, 255].")
    shape = [size.whole_number() for size in fields["shape"].items()] if "shape" in fields else None
    return InputHint(shape, span, _numbers(fields["value"]) if "value" in fields else None)


def _state(node: Node) -> dict[str, str] | None:
    """Read `{"INPUT": "OUTPUT"}`, or false for no state. True leaves it to be derived."""
    if isinstance(node.value, bool | str):
        return None if node.flag() else {}
    return {name.strip(): output.name() for name, output in node.entries().items()}


def _numbers(node: Node) -> Any:
    if node.is_list():
        return [_numbers(item) for item in node.items()]
    return node.value if isinstance(node.value, int) else node.number(least=-math.inf)


def _options(by_target: Node) -> Iterator[tuple[str, str]]:
    """Yield each option with its place, from `{"TARGET": {"KEY": VALUE}}` or `{"TARGET": "KEY|VALUE KEY|VALUE"}`."""
    for target, options in by_target.entries().items():
        place = f"{options.file}: {options.place}:"
        if isinstance(options.value, str):
            yield f"{target}:{options.name()}", place
            continue
        for key, node in options.entries().items():
            yield f"{target}:{key}={node.value if isinstance(node.value, int | float) else node.name()}", place


def _session_settings(settings: Node) -> Iterator[tuple[str, str, str]]:
    """Yield each key and value of `{"KEY": VALUE}`, with its place."""
    for key, node in settings.entries().items():
        value = str(node.value) if isinstance(node.value, int | float) else node.name()
        yield key, value, f"{settings.file}: {settings.place}"


def _inside(folder: Path, node: Node) -> Path:
    """Resolve a path of the list. `._model.onnx`, which scripts pick up from macOS's leftovers, means `model.onnx`."""
    path = absolute(folder / node.path())
    return in_any_case(path.with_name(path.name.removeprefix("._")) if path.name.startswith("._") else path)

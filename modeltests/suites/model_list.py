"""Model lists: JSON files that name models and their test data."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from modeltests.common.config import Node, read_json
from modeltests.common.files import absolute
from modeltests.suites.case import Case
from modeltests.suites.folders import case_with_data, data_beside, data_under

FORMAT = 1
_ROOT = "root_working_directory"
_KEYS = [
    "model_name",
    "working_directory",
    "model_path",
    "test_data_path",
    "model_path_fp16",
    "test_data_path_fp16",
    "options",
]


def read_model_list(path: Path) -> list[Case]:
    top = read_json(path)
    if not top.is_list():
        fields = top.fields(["format", "models", "$schema"], required=["models"])
        if "format" in fields:
            fields["format"].require_format(FORMAT)
        top = fields["models"]
    root = path.parent
    cases = []
    for entry in top.items():
        if _ROOT in map(str.lower, entry.entries()):
            root = _inside(path.parent, entry.fields([_ROOT])[_ROOT])
        else:
            cases.append(_case(path.stem, root, entry.fields(_KEYS, required=["model_name", "model_path"])))
    return cases


def _case(suite: str, root: Path, fields: dict[str, Node]) -> Case:
    named = Case(suite, fields["model_name"].name(), root)
    folder = _inside(root, fields["working_directory"]) if "working_directory" in fields else root
    case = _with_files(named, folder, fields["model_path"], fields.get("test_data_path"))
    if "test_data_path" not in fields and not case.problem:
        case = case_with_data(suite, case.id, case.model, data_beside(case.model))
    if "model_path_fp16" in fields:
        fp16 = _with_files(named, folder, fields["model_path_fp16"], fields.get("test_data_path_fp16"))
        if fp16.data_sets and not fp16.has_outputs():
            problem = fields["test_data_path_fp16"].error("it holds no outputs. Add them, or remove the key.")
            fp16 = replace(fp16, problem=str(problem))
        case = replace(case, fp16=fp16)
    elif "test_data_path_fp16" in fields:
        raise fields["test_data_path_fp16"].error("it needs a model_path_fp16 beside it.")
    return replace(case, options=tuple(_options(fields["options"])) if "options" in fields else ())


def _with_files(case: Case, folder: Path, model_path: Node, data_path: Node | None) -> Case:
    model = _inside(folder, model_path)
    if not model.is_file():
        return replace(case, model=model, problem=str(model_path.error(f"no file {model}. Fix the path.")))
    if data_path is None:
        return replace(case, model=model)
    data_folder = _inside(folder, data_path)
    data = data_under(data_folder) if data_folder.is_dir() else []
    missing = data_path.error(f"no data set under {data_folder}. Fix the path, or remove the key.")
    return case_with_data(case.suite, case.id, model, data, "" if data else str(missing))


def _options(by_target: Node) -> Iterator[tuple[str, str]]:
    """`{"TARGET": {"KEY": VALUE}}`, or `{"TARGET": "KEY|VALUE KEY|VALUE"}`."""
    for target, options in by_target.entries().items():
        place = f"{options.file}: {options.place}:"
        if isinstance(options.value, str):
            yield f"{target}:{options.name()}", place
            continue
        for key, node in options.entries().items():
            yield f"{target}:{key}={node.value if isinstance(node.value, int | float) else node.name()}", place


def _inside(folder: Path, node: Node) -> Path:
    return absolute(folder / node.path())

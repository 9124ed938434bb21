"""Model lists: JSON files that name models and their test data."""

from pathlib import Path

from modeltests.common.config import Node, read_json
from modeltests.common.files import absolute
from modeltests.suites.case import Case
from modeltests.suites.folders import case_with_data, data_beside, data_under

FORMAT = 1
_ROOT = "root_working_directory"
_KEYS = ["model_name", "working_directory", "model_path", "test_data_path"]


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
    name = fields["model_name"].name()
    folder = _inside(root, fields["working_directory"]) if "working_directory" in fields else root
    model = _inside(folder, fields["model_path"])
    if not model.is_file():
        return Case(suite, name, model, problem=str(fields["model_path"].error(f"no file {model}. Fix the path.")))
    if "test_data_path" not in fields:
        return case_with_data(suite, name, model, data_beside(model))
    data_folder = _inside(folder, fields["test_data_path"])
    data = data_under(data_folder) if data_folder.is_dir() else []
    missing = f"no data set under {data_folder}. Fix the path, or remove the key to use seeded inputs."
    return case_with_data(suite, name, model, data, "" if data else str(fields["test_data_path"].error(missing)))


def _inside(folder: Path, node: Node) -> Path:
    return absolute(folder / node.path())

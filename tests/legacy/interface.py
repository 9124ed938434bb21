"""Describe what the installed modeltests offers to programs: its names with their arguments, and its flags.

Run in the checkout of a release, it prints that release's `tests/samples/interface-*.json`.
"""

import argparse
import ast
import dataclasses
import inspect
import json
from importlib import import_module
from pathlib import Path

import modeltests

SCRIPTS = ("__main__", "boot", "janitor", "repro", "install", "install_tensorrt")  # run by path, never imported


def arguments(function):
    """Such as ["a", "b=", "*c="]: `=` has a default, and `*` must be named."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    marks = {
        inspect.Parameter.KEYWORD_ONLY: "*",
        inspect.Parameter.VAR_POSITIONAL: "...",
        inspect.Parameter.VAR_KEYWORD: "**",
    }
    return [marks.get(each.kind, "") + each.name + "=" * (each.default is not each.empty) for each in parameters]


def members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return [name for name in [*vars(kind), *fields] if not name.startswith("_")]


def _defined(path):
    for node in ast.parse(path.read_text()).body:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            yield from (each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))


def names():
    root, found = Path(modeltests.__file__).parent, {}
    for path in sorted(path for path in root.rglob("*.py") if path.stem not in SCRIPTS):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        found[module] = None
        for name in (name for name in _defined(path) if not name.startswith("_") and name != "log"):
            value = getattr(import_module(module), name)
            ours = getattr(value, "__module__", "") == module and (inspect.isclass(value) or inspect.isroutine(value))
            found[f"{module}:{name}"] = arguments(value) if ours else None
            for member in members(value) if ours and inspect.isclass(value) else ():
                method = getattr(value, member, None)
                found[f"{module}:{name}.{member}"] = arguments(method) if inspect.isroutine(method) else None
    return found


def parser_of(command):
    """The parser that the command line of this command goes through."""
    from modeltests.cli.main import dispatch

    class Caught(Exception):
        pass

    def catch(parser, *_):
        raise Caught(parser)

    original, argparse.ArgumentParser.parse_intermixed_args = argparse.ArgumentParser.parse_intermixed_args, catch
    try:
        dispatch([command])
    except Caught as caught:
        return caught.args[0]
    finally:
        argparse.ArgumentParser.parse_intermixed_args = original


def flags(command):
    """By flag or position: whether it takes a value, whether it repeats, and its choices."""
    positions = iter(range(9))
    return {
        flag: [action.nargs != 0, isinstance(action, argparse._AppendAction), sorted(map(str, action.choices or ()))]
        for action in parser_of(command)._actions
        for flag in action.option_strings or [str(next(positions))]
    }


if __name__ == "__main__":
    from modeltests.cli.main import COMMANDS

    offered = {f"{name} {flag}": form for name in COMMANDS if name != "legacy" for flag, form in flags(name).items()}
    parts = {"names": names(), "flags": offered}
    lines = {
        part: ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in each.items()) for part, each in parts.items()
    }
    print("{" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in lines.items()) + "}")

"""The conditions under which a rule applies."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from modeltests.common.config import Node
from modeltests.common.ranges import opset_range, version_range, within
from modeltests.common.text import matcher


@dataclass(frozen=True)
class Scope:
    """One case on one target. A fact that is not known is None, and no selector matches it."""

    case: str
    target: str
    target_aliases: tuple[str, ...] = ()
    gpu: str | None = None
    capability: int | None = None
    tf32: bool = False
    onnxruntime: str | None = None
    opset: int | None = None
    suite: str = ""
    former_case: str = ""  # its id in earlier releases, if that was another
    case_aliases: tuple[str, ...] = ()  # the paths by which rules name it, as they are written


Selector = Callable[[Scope], bool]

_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "": operator.eq,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _case(node: Node) -> Selector:
    glob = node.path()
    fits = matcher(glob)

    def selects(scope: Scope) -> bool:
        return fits(scope.case) or bool(scope.former_case and fits(scope.former_case)) or glob in scope.case_aliases

    return selects


def _suite(node: Node) -> Selector:
    fits = matcher(node.name())
    return lambda scope: fits(scope.suite)


def _target(node: Node) -> Selector:
    glob = node.name().casefold()
    fits = matcher(glob)
    return lambda scope: fits(scope.target) or glob in map(str.casefold, scope.target_aliases)


def _gpu(node: Node) -> Selector:
    text = node.name().casefold()
    if found := re.fullmatch(r"sm[_ ]*(|==?|!=|[<>]=?) *([0-9]{2,3})", text):
        compare, capability = _COMPARISONS[found[1]], int(found[2])
        return lambda scope: scope.capability is not None and compare(scope.capability, capability)
    if re.search(r"^sm[_ ]*[0-9]|[<>=*?,]", text) or not _words(text).strip():
        raise node.error(f"'{node.value}' is not a GPU. Write words of its name (A10), or sm86, or sm>=80.")
    return lambda scope: scope.gpu is not None and _words(text) in _words(scope.gpu)


def _words(name: str) -> str:
    return f" {' '.join(name.casefold().replace('-', ' ').split())} "


def _tf32(node: Node) -> Selector:
    wanted = node.flag()
    return lambda scope: scope.tf32 == wanted


def _onnxruntime(node: Node) -> Selector:
    if not isinstance(node.value, str):  # as a number, 1.20 would read as 1.2
        raise node.error('write a version range in quotes, such as ">=1.20,<1.23".')
    versions = _range(node, version_range)
    return lambda scope: within(scope.onnxruntime, versions)


def _opset(node: Node) -> Selector:
    opsets = _range(node, opset_range)
    return lambda scope: within(scope.opset, opsets)


def _range(node: Node, read: Callable[[str], SpecifierSet]) -> SpecifierSet:
    try:
        return read(str(node.value).strip())
    except ValueError as error:
        raise node.error(f"{error}.") from None


SELECTORS: dict[str, Callable[[Node], Selector]] = {
    "suite": _suite,
    "case": _case,
    "target": _target,
    "gpu": _gpu,
    "tf32": _tf32,
    "onnxruntime": _onnxruntime,
    "opset": _opset,
}

"""TensorRT's optimisation profiles: read, check and derive them. The provider drops a bad one with only a warning."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from modeltests.backends.targets import TENSORRT_RTX, Target
from modeltests.common.errors import CaseError

KEYS = ("trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes")
RTX_KEYS = ("nv_profile_min_shapes", "nv_profile_opt_shapes", "nv_profile_max_shapes")

Shape = list[int]
Dims = list[int | None] | None  # as declared: None for a free dimension, or for a free rank


@dataclass(frozen=True)
class Range:
    """The least, the best and the largest shape of one input."""

    low: Shape
    best: Shape
    high: Shape

    def first_outside(self, shape: Shape) -> int | None:
        """Find the first dimension of a shape that is out of this range."""
        sizes = enumerate(zip_longest(self.low, shape, self.high, fillvalue=-1))
        return next((axis for axis, (low, size, high) in sizes if not low <= size <= high), None)

    def holds(self, shape: Shape) -> bool:
        """Say whether a shape lies in this range."""
        return self.first_outside(shape) is None


Profile = dict[str, Range]


def keys_of(target: Target) -> tuple[str, ...]:
    """Name the target's three options: for the least, the best and the largest shapes."""
    return RTX_KEYS if target.provider == TENSORRT_RTX else KEYS


def parse_shapes(text: str) -> list[tuple[str, Shape]]:
    """Read `imgs:1x3x384x288,mask:1x384`. A name may hold colons, and may be in single quotes as for trtexec."""
    shapes = []
    for entry in text.split(","):
        if not (found := re.fullmatch(r"(.+):([0-9]+(?:x[0-9]+)*)", entry.strip(), re.IGNORECASE)):
            raise ValueError(f"expected NAME:1x3x224x224, with commas between inputs, not '{entry}'")
        shapes.append((found[1].strip("'"), [int(size) for size in found[2].lower().split("x")]))
    return shapes


def format_shapes(shapes: Sequence[tuple[str, Shape]]) -> str:
    """Write shapes as `parse_shapes` reads them."""
    return ",".join(f"{name}:{_text(shape)}" for name, shape in shapes)


def as_options(profiles: Sequence[Profile], keys: Sequence[str] = KEYS) -> dict[str, str]:
    """Turn profiles into the provider's three options."""
    entries = [(name, (span.low, span.best, span.high)) for profile in profiles for name, span in profile.items()]
    texts = (format_shapes([(name, shapes[index]) for name, shapes in entries]) for index in range(len(keys)))
    return dict(zip(keys, texts, strict=True)) if entries else {}


def from_options(options: Mapping[str, str], keys: Sequence[str] = KEYS) -> list[Profile]:
    """Read profiles from the three options. A name that comes again starts its next profile."""
    given = [parse_shapes(options[key]) if key in options else [] for key in keys]
    by_name: dict[str, list[Range]] = {}
    for name in dict.fromkeys(name for shapes in given for name, _ in shapes):
        lists = [[shape for other, shape in shapes if other == name] for shapes in given]
        if len(set(map(len, lists))) > 1:
            counts = ", ".join(f"{len(shapes)} in {key}" for key, shapes in zip(keys, lists, strict=True))
            raise _violation(name, f"it needs as many shapes in all three options, and has {counts}")
        by_name[name] = [Range(*shapes) for shapes in zip(*lists, strict=True)]
    count = max(map(len, by_name.values()), default=0)
    for name, spans in by_name.items():
        if len(spans) != count:
            raise _violation(name, f"it is in {len(spans)} of the {count} profiles. Give it a shape in each")
    return [{name: spans[index] for name, spans in by_name.items()} for index in range(count)]


def check(
    profiles: Sequence[Profile],
    inputs: Mapping[str, Dims],
    inner: Collection[str],
    data: Mapping[str, Mapping[str, Shape]],
) -> None:
    """Raise CaseError if profiles do not fit the model or its data. `inner` are tensors that may start a partition."""
    for profile in profiles:
        for name, span in profile.items():
            if name not in inputs and name not in inner:
                raise _violation(name, f"the model has no such input. It has: {', '.join(inputs)}")
            _check_range(name, span, inputs.get(name))
        for name, dims in inputs.items():
            if name not in profile and _is_dynamic(dims):
                raise _violation(name, "it is dynamic, and has no profile. Add it to all three options")
    for data_set, shapes in data.items():
        if not any(covers(profile, shapes) for profile in profiles):
            name = _outside(profiles[-1], shapes) or ""
            spans = " or ".join(f"{_text(each[name].low)} to {_text(each[name].high)}" for each in profiles)
            where = f"dimension {profiles[-1][name].first_outside(shapes[name])} of {data_set}"
            raise _violation(name, f"{where} is out of range: {_text(shapes[name])} against {spans}. Widen it")


def covers(profile: Profile, shapes: Mapping[str, Shape]) -> bool:
    """Say whether a profile holds all these shapes."""
    return _outside(profile, shapes) is None


def derive(inputs: Mapping[str, Dims], data: Sequence[Mapping[str, Shape]]) -> list[Profile]:
    """Make one profile that covers all the data, tuned for the first data set, which is the one that is timed."""
    profile = {}
    for name, dims in inputs.items():
        shapes = [shapes[name] for shapes in data if name in shapes]
        if len(set(map(len, shapes))) > 1:
            raise _violation(name, "its rank differs between data sets, which TensorRT does not allow")
        if _is_dynamic(dims) and shapes and shapes[0]:
            profile[name] = span_of(shapes)
    return [profile] if profile else []


def span_of(rows: Sequence[Shape]) -> Range:
    """Make the smallest range that holds these shapes, tuned for the first."""
    columns = list(zip(*rows, strict=True))
    return Range([min(column) for column in columns], rows[0], [max(column) for column in columns])


def name_the_provider_cannot_read(profiles: Sequence[Profile]) -> str | None:
    """Find an input whose name has a colon or a comma, for which ONNX Runtime has no escape."""
    return next((name for profile in profiles for name in profile if ":" in name or "," in name), None)


def _check_range(name: str, span: Range, dims: Dims) -> None:
    shapes = (span.low, span.best, span.high)
    rank = len(span.low) if dims is None else len(dims)
    if any(len(shape) != rank for shape in shapes):
        raise _violation(name, f"its rank is {rank}, but its shapes are {', '.join(map(_text, shapes))}")
    for axis, (low, best, high) in enumerate(zip(*shapes, strict=True)):
        if not low <= best <= high:
            raise _violation(name, f"dimension {axis} needs min <= opt <= max, and has {low}, {best}, {high}")
        if dims and dims[axis] is not None and not low == high == dims[axis]:
            raise _violation(name, f"dimension {axis} is fixed at {dims[axis]}, but is given as {low} to {high}")


def _outside(profile: Profile, shapes: Mapping[str, Shape]) -> str | None:
    return next((name for name, span in profile.items() if name in shapes and not span.holds(shapes[name])), None)


def _is_dynamic(dims: Dims) -> bool:
    return dims is None or None in dims


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _violation(name: str, why: str) -> CaseError:
    return CaseError(f"shape profile of input '{name}': {why}.")

"""Read a detector's outputs as a table, one row a detection."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor, is_float

Outputs = Mapping[str, Any]

_COUNT = re.compile(r"(num|valid)\w*(det|box|obj|pred)|^(num|count|valid)$|(det|box)\w*(num|count)", re.IGNORECASE)
_LABELS = re.compile("label|class(?!.*(score|prob|conf))")
_PARTS = {"b": "its boxes", "s": "its scores", "l": "its labels", "i": "its images"}
_ORDERS = ("bbbbs", "sbbbb", "bbbbsl", "bbbbls", "lsbbbb", "ibbbbls", "ilsbbbb")  # of the columns of one output


@dataclass(frozen=True)
class Table:
    """Detections, one in each row of every column."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    images: Tensor  # which one of the batch each row is from
    extras: dict[str, Tensor] = field(default_factory=dict)  # whatever else each row has, such as a mask


@dataclass(frozen=True)
class Layout:
    """How to read one kind of detector's outputs. `read` raises ValueError or IndexError for those that do not fit."""

    read: Callable[[Outputs], Table]
    names: tuple[str, ...]  # the outputs that the table is made of; the first speaks for all
    scores: str
    indexed: tuple[str, ...] = ()  # those of them that keep their order, and so are still compared element by element


def find_layout(outputs: Outputs) -> Layout | None:
    """Recognise the outputs of a detector by their shapes, names and values. Return None for any others."""
    tensors = {name: each for name, each in outputs.items() if isinstance(each, np.ndarray) and each.dtype.kind != "O"}
    boxes = _best(_float_tables(tensors, widths=[4]), "box")
    layout = (_triples(tensors, boxes) or _columns(tensors, boxes)) if boxes else _packed(tensors)
    try:
        return layout if layout and layout.read(outputs) else None
    except (ValueError, IndexError):
        return None


def _float_tables(tensors: Outputs, widths: list[int]) -> list[str]:
    """Name the float outputs of the shape [N,W] or [B,N,W], where W is one of `widths`."""
    return [n for n, v in tensors.items() if is_float(v.dtype) and v.ndim in (2, 3) and v.shape[-1] in widths]


def _best(names: list[str], hint: str) -> str | None:
    return next((name for name in names if re.search(hint, name, re.IGNORECASE)), names[0] if names else None)


def _triples(tensors: Outputs, boxes: str) -> Layout | None:
    """Recognise YOLOv3: all boxes [B,N,4], all scores [B,C,N], and the chosen (image, class, box) triples."""
    shape = tensors[boxes].shape
    floats = {name: value for name, value in tensors.items() if name != boxes and is_float(value.dtype)}
    dense = [name for name, value in floats.items() if value.ndim == 3 and value.shape[::2] == shape[:2]]
    chosen = [n for n, v in tensors.items() if v.dtype.kind in "iu" and v.ndim in (2, 3) and v.shape[-1] == 3]
    if not (len(shape) == 3 and dense and chosen):
        return None

    def read(outputs: Outputs) -> Table:
        image, label, box = triples = outputs[chosen[0]].reshape(-1, 3).T
        if (triples < 0).any() or outputs[boxes].shape != shape or outputs[dense[0]].shape != tensors[dense[0]].shape:
            raise ValueError("the indices are negative, or the tensors that they index have another shape")
        return Table(outputs[boxes][image, box], outputs[dense[0]][image, label, box], label, image)

    return Layout(read, (chosen[0], boxes, dense[0]), dense[0], (boxes, dense[0]))


def _columns(tensors: Outputs, boxes: str) -> Layout | None:
    """Recognise SSD and the R-CNNs: boxes [N,4] or [B,N,4], an output for each other column, and perhaps a count."""
    lead = tensors[boxes].shape[:-1]
    others = {name: value for name, value in tensors.items() if name != boxes}
    count = next((n for n, v in others.items() if _COUNT.search(n) and v.size == np.prod(lead[:-1])), None)
    rows = {name: value for name, value in others.items() if name != count and value.shape[: len(lead)] == lead}
    single = [name for name, value in rows.items() if value.shape[len(lead) :] in ((), (1,))]
    floats = [name for name in single if is_float(rows[name].dtype) and not _LABELS.search(name.lower())]
    whole = [name for name in single if (rows[name].astype(float) % 1 == 0).all()]
    scores = _best(sorted(floats, key=whole.__contains__), "score|conf|prob")
    labels = _best([name for name in whole if name != scores], "label|class")
    if not scores:
        return None

    def read(outputs: Outputs) -> Table:
        own = outputs[boxes].shape[:-1]
        rows_match = (outputs[n].shape == own + tensors[n].shape[len(lead) :] for n in (boxes, *rows))
        if own[:-1] != lead[:-1] or not all(rows_match):
            raise ValueError("their shapes are " + ", ".join(f"{n} {list(outputs[n].shape)}" for n in (boxes, *rows)))
        images, places = np.indices((int(np.prod(own[:-1])), own[-1])).reshape(2, -1)
        counts = outputs[count].reshape(-1) if count else np.full(int(np.prod(own[:-1])), own[-1])
        if not ((counts >= 0) & (counts <= own[-1]) & (counts % 1 == 0)).all():
            raise ValueError(f"{count} is {counts.tolist()}, and there are {own[-1]} rows")
        kept = places < counts[images]

        def column(name: str) -> Tensor:
            return np.asarray(outputs[name].reshape(images.size, int(np.prod(outputs[name].shape[len(own) :])))[kept])

        classes = column(labels)[:, 0] if labels else np.zeros(int(kept.sum()), int)
        extras = {name: column(name) for name in rows if name not in (scores, labels)}
        return Table(column(boxes), column(scores)[:, 0], classes, images[kept], extras)

    return Layout(read, (boxes, *rows, *filter(None, [count])), scores)


def _packed(tensors: Outputs) -> Layout | None:
    """Recognise one output that holds several columns, in an order that its values suit. Others may lie beside it."""
    if (name := next(iter(_float_tables(tensors, widths=[5, 6, 7])), None)) is None:
        return None
    shape = tensors[name].shape

    def columns(outputs: Outputs, order: str) -> dict[str, Any]:
        if outputs[name].shape[-1:] != shape[-1:]:
            raise ValueError(f"the shape of {name} is {list(outputs[name].shape)}")
        parts = {_PARTS[letter]: outputs[name][..., order.index(letter)] for letter in order if letter != "b"}
        parts[_PARTS["b"]] = outputs[name][..., order.index("b") : order.index("b") + 4]
        return parts | {other: outputs.get(other) for other in tensors if other != name}

    def suits(parts: Outputs) -> bool:
        whole = all((parts[_PARTS[letter]] % 1 == 0).all() for letter in "li" if _PARTS[letter] in parts)
        return whole and bool(((parts[_PARTS["s"]] >= 0) & (parts[_PARTS["s"]] <= 1)).all())

    def inverted(order: str) -> int:
        boxes = columns(tensors, order)[_PARTS["b"]]
        return int((boxes[..., 2:] < boxes[..., :2]).sum())

    orders = (each for each in _ORDERS if len(each) == shape[-1] and suits(columns(tensors, each)))
    order = min(orders, key=inverted, default=None)
    inner = _columns(columns(tensors, order), _PARTS["b"]) if order else None
    if not (order and inner):
        return None
    beside = (each for each in inner.names if each in tensors)
    return Layout(lambda outputs: inner.read(columns(outputs, order)), (name, *beside), name)

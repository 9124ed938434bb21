"""Work out where the windows of a convolution or a pool lie."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modeltests.accuracy.reference.definitions import NoOpinion

Ints = Sequence[int]


class Window(NamedTuple):
    """How a kernel moves along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    length: int = 0  # of the output

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padding(self) -> tuple[int, int]:
        """How far the first and the last window reach beyond the input."""
        return self.before, max(0, (self.length - 1) * self.stride + self.span - self.before - self.size)

    def tap(self, number: int, count: int) -> slice:
        """Select what one element of the kernel meets in `count` windows, on the padded axis."""
        start = number * self.dilation
        return slice(start, start + (count - 1) * self.stride + 1, self.stride)


def as_given(sizes: Ints, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Iterator[Window]:
    """Yield each axis as the attributes describe it, with their defaults and no length yet."""
    rank = len(sizes)
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    for each in zip(sizes, kernel, strides or ones, dilations or ones, pads[:rank], pads[rank:], strict=True):
        yield Window(*each)


def placed(window: Window, auto_pad: str, ceil_mode: int = 0) -> Window:
    """Give an axis its automatic padding and its output's length."""
    if auto_pad.startswith("SAME"):
        length = -(-window.size // window.stride)
        total = (length - 1) * window.stride + window.span - window.size
        if total < -1:
            raise NoOpinion("the padding that SAME asks for is negative")
        total = max(total, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return window._replace(before=before, after=total - before, length=length)
    if auto_pad == "VALID":
        window = window._replace(before=0, after=0)
    steps, rest = divmod(window.before + window.size + window.after - window.span, window.stride)
    if ceil_mode and rest and (steps + 1) * window.stride < window.before + window.size:
        if auto_pad == "VALID":
            raise NoOpinion("the specification's text and its shape inference disagree on VALID with ceil_mode")
        steps += 1
    if steps < 0:
        raise NoOpinion("the kernel is larger than the input")
    return window._replace(length=steps + 1)

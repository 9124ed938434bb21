"""What is known of a model that has state."""

import math
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.common.errors import CaseError

_GIB = 1 << 30


class Feed(Enum):
    """What a decoder's input holds, if that is no state."""

    TOKENS = "tokens"
    EMBEDDINGS = "embeddings"
    MASK = "mask"
    POSITIONS = "positions"
    CACHE_POSITIONS = "places in the cache"
    SWITCH = "switch"
    PAST_LENGTH = "past length"
    TOTAL_LENGTH = "total length"
    LAST_PLACES = "last places"
    ZEROS = "zeros"
    ENCODED = "encoder's output"
    ENCODER_MASK = "encoder's mask"


@dataclass(frozen=True)
class Port:
    """An input of a decoder."""

    name: str
    feed: Feed
    dtype: np.dtype[Any]
    dims: tuple[int | None, ...]


@dataclass(frozen=True)
class Carried:
    """An input that takes what an output gave at the call before."""

    input: str
    output: str  # empty for a cross-attention cache that no file at hand makes
    dtype: np.dtype[Any]
    dims: tuple[int, ...]
    batch_axis: int | None
    grows: int | None  # the axis that counts the tokens so far
    once: bool  # whether only the first call makes it, as for cross-attention

    def shape(self, batch: int, length: int) -> tuple[int, ...]:
        """Give its shape for a batch, after this many tokens."""
        sizes = {self.batch_axis: batch, self.grows: length}
        return tuple(sizes.get(axis, size) for axis, size in enumerate(self.dims))


@dataclass(frozen=True)
class Stateful:
    """A model's state. All but the first three fields describe a decoder."""

    model: Path
    first: Path  # the file that takes the first call, which is another in a split export
    carried: tuple[Carried, ...]
    ports: tuple[Port, ...] = ()
    first_ports: tuple[Port, ...] = ()
    logits: str = ""
    context: int | None = None
    vocabulary: int | None = None
    shares_buffer: bool = False  # whether each cache's input and output may be one buffer
    padding: str = ""  # the side on which a batch may be padded, if any
    one_token: bool = False  # whether even the first call takes only one
    prompt_dimension: str = ""  # the name by which --dim sets a prompt's length
    fixed_batch: int | None = None

    @property
    def is_decoder(self) -> bool:
        """Whether it takes tokens, and keeps a cache that grows with them."""
        return bool(self.ports)

    @property
    def after_encoder(self) -> bool:
        """Whether it attends to an encoder's output."""
        return bool(self._named(Feed.ENCODED)) or any(each.once for each in self.carried)

    @property
    def tokens(self) -> str:
        """The input of the tokens, or of their embeddings."""
        return self._named(Feed.TOKENS) or self._named(Feed.EMBEDDINGS)

    @property
    def mask(self) -> str:
        """The input that says which tokens are padding, or ""."""
        return self._named(Feed.MASK)

    @property
    def positions(self) -> str:
        """The input of the tokens' positions, or ""."""
        return self._named(Feed.POSITIONS)

    def _named(self, feed: Feed) -> str:
        return next((port.name for port in self.ports if port.feed is feed), "")

    def empty(self, batch: int, length: int = 0) -> dict[str, Any]:
        """Make the first state, with room for `length` tokens. It lacks what only the first call makes."""
        return {each.input: np.zeros(each.shape(batch, length), each.dtype) for each in self.carried if not each.once}

    def require_room(self, batch: int, length: int, free_bytes: int | None = None, at_once: int = 1) -> None:
        """Raise CaseError if `length` tokens exceed the context, or the memory when a call takes `at_once` of them."""
        if self.context and length > self.context:
            raise CaseError(f"{self.model}: {length} tokens are past its context of {self.context}. Ask for fewer.")
        cache = sum(math.prod(each.shape(batch, length)) * each.dtype.itemsize for each in self.carried)
        needed = 2 * cache + 4 * batch * at_once * (self.vocabulary or 0)  # a call reads one cache and writes another
        if free_bytes is not None and needed > free_bytes:
            raise CaseError(
                f"{self.model}: the cache and the logits for {batch} x {length} tokens need {needed / _GIB:.1f} GiB, "
                f"and {free_bytes / _GIB:.1f} GiB of memory is free. Ask for fewer tokens, or a smaller batch."
            )

"""Make the inputs of each call to a model that has state, and carry the state from one call to the next."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.suites.state.stateful import Feed, Port, Stateful

Values = dict[str, Any]
Run = Callable[[Path, Values], Mapping[str, Any]]  # calls one of the model's files, and gives its outputs by name

_ENCODED = 32  # tokens in an encoder's output that nobody gave
_EMBEDDINGS = 509  # rows in the table that stands in for a model's own


class Loop:
    """One sequence of calls. It never looks into the state, which may lie on a device. `copy.copy` forks it."""

    def __init__(self, stateful: Stateful, given: Mapping[str, Any] | None = None, state: Values | None = None) -> None:
        """Start from an empty state, or from `state`. What comes from an encoder is drawn, unless it is in `given`."""
        self.stateful, self._given = stateful, dict(given or {})
        self.state: Values = state or {}
        self.calls = 0
        self._mask: Any = None  # of all tokens so far
        self._next_mask: Any = None

    @property
    def file(self) -> Path:
        """The file that takes the next call."""
        return self.stateful.model if self.calls else self.stateful.first

    @property
    def length(self) -> int:
        """The tokens in the cache, with any padding."""
        return 0 if self._mask is None else int(self._mask.shape[1])

    def feeds(self, tokens: Any, mask: Any = None) -> Values:
        """Give a decoder's inputs for the next tokens of each row. `mask` has 0 for those that are padding."""
        stateful, tokens = self.stateful, np.asarray(tokens)
        mask = np.ones(tokens.shape, np.int64) if mask is None else np.asarray(mask, np.int64)
        if self._next_mask is None:
            self._start(len(tokens))
        self._next_mask = np.concatenate([self._mask, mask], axis=1) if self.length else mask
        ports = stateful.ports if self.calls else stateful.first_ports
        feeds = {port.name: self._value(port, tokens) for port in ports}
        return feeds | self.state if self.file == stateful.model else feeds

    def chunk_feeds(self, inputs: Mapping[str, Any]) -> Values:
        """Give a streaming model's inputs for the next chunk. Any state among those of the first chunk is the first."""
        if not self.state:
            names = {each.input for each in self.stateful.carried}
            batch = next((len(value) for name, value in inputs.items() if name not in names and np.ndim(value)), 1)
            self.state = {name: inputs.get(name, zeros) for name, zeros in self.stateful.empty(batch).items()}
        return {**inputs, **self.state}

    def carry(self, outputs: Mapping[str, Any]) -> None:
        """End a call, and keep the state among its outputs."""
        made = [each for each in self.stateful.carried if each.output in outputs and not (each.once and self.calls)]
        self.state = self.state | {each.input: outputs[each.output] for each in made}
        self._mask = self._next_mask
        self.calls += 1

    def step(self, run: Run, given: Any, mask: Any = None) -> Mapping[str, Any]:
        """Make the next call, on a decoder's tokens or a streaming model's chunk, and give its outputs."""
        outputs = run(self.file, self.feeds(given, mask) if self.stateful.is_decoder else self.chunk_feeds(given))
        self.carry(outputs)
        return outputs

    def _start(self, batch: int) -> None:
        """Make the first state, and what comes from an encoder. A drawn output of one is the same for every row."""
        stateful, length, random = self.stateful, self._encoded_length(), np.random.RandomState(0)
        made = {}
        for port in (*stateful.first_ports, *stateful.ports):
            shape = (1, *(dim or length for dim in port.dims[1:]))
            if port.feed is Feed.ENCODED:
                made[port.name] = random.normal(size=shape).astype(port.dtype)
            elif port.feed is Feed.ENCODER_MASK:
                made[port.name] = np.ones(shape, port.dtype)
        crossed = [each for each in stateful.carried if each.once]
        for each in crossed:
            made[each.input] = random.normal(size=(1, *each.dims[1:-2], length, each.dims[-1])).astype(each.dtype)
        self._given = {name: _with_rows(self._given.get(name, drawn), batch) for name, drawn in made.items()}
        self.state = stateful.empty(batch) | {each.input: self._given[each.input] for each in crossed} | self.state

    def _encoded_length(self) -> int:
        """Count the encoder's tokens, as the model fixes them or as what was given has them."""
        stateful = self.stateful
        ports = [port for port in stateful.first_ports if port.feed in (Feed.ENCODED, Feed.ENCODER_MASK)]
        axes = {port.name: 1 for port in ports} | {each.input: -2 for each in stateful.carried if each.once}
        given = [self._given[name].shape[axes[name]] for name in axes if isinstance(self._given.get(name), np.ndarray)]
        declared = [port.dims[1] for port in ports] + [each.dims[-2] for each in stateful.carried if each.once]
        return next(filter(None, [*given, *declared]), _ENCODED)

    def _value(self, port: Port, tokens: Any) -> Any:
        if port.feed in (Feed.ENCODED, Feed.ENCODER_MASK):
            return self._given[port.name]
        values = np.asarray(self._plain_value(port, tokens))
        leading = [dim or 1 for dim in port.dims[: len(port.dims) - values.ndim]]
        return np.array(np.broadcast_to(values, (*leading, *values.shape)), port.dtype, order="C")

    def _plain_value(self, port: Port, tokens: Any) -> Any:
        mask, past = self._next_mask, self.length
        match port.feed:
            case Feed.TOKENS:
                return tokens
            case Feed.EMBEDDINGS:
                return _embeddings(port.dims[-1])[tokens % _EMBEDDINGS]
            case Feed.MASK:
                return mask
            case Feed.POSITIONS:
                return np.maximum(mask.cumsum(axis=1)[:, past:] - 1, 0)
            case Feed.CACHE_POSITIONS:
                return np.arange(past, mask.shape[1])
            case Feed.SWITCH:
                return past > 0
            case Feed.PAST_LENGTH:
                return past
            case Feed.TOTAL_LENGTH:
                return mask.shape[1]
            case Feed.LAST_PLACES:
                return mask.sum(axis=1, keepdims=len(port.dims) == 2) - 1
        return np.zeros_like(tokens) if len(port.dims) == 2 else 0


def padded(stateful: Stateful, rows: Sequence[Any]) -> tuple[Any, Any]:
    """Give the tokens and the mask of a batch, which is padded on the side that the model takes."""
    longest = max(map(len, rows))
    sides = [(0, longest - len(row)) if stateful.padding == "right" else (longest - len(row), 0) for row in rows]
    tokens = np.stack([np.pad(row, side) for row, side in zip(rows, sides, strict=True)])
    return tokens, np.stack([np.pad(np.ones_like(row), side) for row, side in zip(rows, sides, strict=True)])


def _with_rows(value: Any, batch: int) -> Any:
    return np.resize(value, (batch, *value.shape[1:])) if isinstance(value, np.ndarray) else value


@cache
def _embeddings(width: int) -> Any:
    return np.random.RandomState(0).normal(0, 0.1, (_EMBEDDINGS, width))

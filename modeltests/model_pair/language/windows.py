"""The samples of two decoders: windows of tokens, from a text or from stored samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.backends import host
from modeltests.common.errors import UserError
from modeltests.common.text import counted
from modeltests.model_pair.language.vocabulary import Vocabulary
from modeltests.model_pair.models import BASE, Side
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.samples.sources import Source
from modeltests.suites.data.npz import LABELS

_USUAL_LENGTH = 128
_SHORTEST = 3  # a prompt, one later step, and the token that it predicts
_COPIES = 5  # of a side's logits, in its worker and in the parent
_Window = tuple[str, Tensor]


class Windows(Source):
    """Each sample is one row of tokens, and its labels are the next tokens."""

    def __init__(self, place: str, windows: Iterator[_Window], sides: Sequence[Side]) -> None:
        self.place, self.notes, self._windows, self._sides = place, [], windows, sides
        (self._name,) = sides[BASE].input_names
        self._longest = 0

    def take(self, most: int) -> tuple[list[str], Batch]:
        """Check the next windows."""
        taken = list(islice(self._windows, most))
        for name, tokens in taken:
            self._check(f"{self.place}: {name}", tokens)
        rows = [tokens[None].astype(np.int64) for _, tokens in taken]
        columns = {self._name: rows, LABELS: [row[:, 1:] for row in rows]} if rows else {}
        return [name for name, _ in taken], {key: batches.column(each) for key, each in columns.items()}

    def _check(self, place: str, tokens: Tensor) -> None:
        if len(tokens) < _SHORTEST:
            raise UserError(f"{place}: it has {counted(len(tokens), 'token')}. Give a decoder at least {_SHORTEST}.")
        known = min(side.decoder.vocabulary or np.inf for side in self._sides if side.decoder)
        if (unknown := tokens[(tokens < 0) | (tokens >= known)]).size:
            raise UserError(f"{place}: the token {unknown[0]} is not in the model's vocabulary. Use its own tokenizer.")
        if len(tokens) > self._longest:
            _require_room(self._sides, len(tokens))
            self._longest = len(tokens)


def of_text(path: Path, vocabulary: Vocabulary, sides: Sequence[Side]) -> Source:
    """Cut a text into windows of one length. Each starts as the tokenizer starts a text, and the rest is left out."""
    length = _length(sides)
    _require_room(sides, length)

    def windows() -> Iterator[_Window]:
        tokens = vocabulary.tokens(path)
        for number in count():
            window = [*vocabulary.start, *islice(tokens, max(1, length - len(vocabulary.start)))]
            if len(window) < length:
                break
            yield f"window {number}", np.array(window)
        if not number:
            found = f"it has {counted(len(window), 'token')}, and one window takes {length}"
            raise UserError(f"{path}: {found}. Give a longer text, or a shorter window with --dim.")

    return Windows(str(path), windows(), sides)


def of_samples(open_source: Callable[..., Source], sides: Sequence[Side]) -> Source:
    """Take the tokens of stored or drawn samples, without their padding. Every other input is ours to supply."""
    decoder, signature = sides[BASE].decoder, sides[BASE].signature
    assert decoder
    tokens = [port for port in signature.inputs if port.name == decoder.tokens]
    others = [port.name for port in signature.inputs if port.name != decoder.tokens]
    source = open_source(replace(signature, inputs=tokens), others)

    def windows() -> Iterator[_Window]:
        while (taken := source.take(1))[0]:
            (name,), sample = taken[0], batches.sample(taken[1], 0)
            if any(np.size(sample.get(each.input, ())) for each in decoder.carried):
                remedy = f"Give all of its tokens as '{decoder.tokens}', and no cache."
                raise UserError(f"{source.place}: {name}: its cache is not empty. {remedy}")
            if LABELS in sample:
                source.note(f"'{LABELS}' is not used, since a decoder's labels are its next tokens")
            rows = np.atleast_2d(sample[decoder.tokens])
            mask = np.atleast_2d(sample.get(decoder.mask, np.ones(rows.shape)))
            if mask.shape != rows.shape:
                raise UserError(f"{source.place}: {name}: its mask and its tokens differ in shape. Leave the mask out.")
            for number, row in enumerate(rows):
                yield f"{name}, row {number}" if len(rows) > 1 else name, row[mask[number] != 0]

    found = Windows(source.place, windows(), sides)
    found.notes = source.notes
    return found


def _length(sides: Sequence[Side]) -> int:
    """Give the length that --dim sets, or else the usual one within both contexts."""
    base = sides[BASE]
    assert base.decoder
    name, sizes = base.decoder.prompt_dimension, base.settings.one_size()
    if other := min(sizes.keys() - {name}, default=None):
        raise UserError(f"--dim {other}: with --text, --dim sets only the length of a window. Write --dim {name}=N.")
    contexts = [side.decoder.context for side in sides if side.decoder and side.decoder.context]
    return sizes.get(name, min([_USUAL_LENGTH, *contexts]))


def _require_room(sides: Sequence[Side], length: int) -> None:
    for side in sides:
        assert side.decoder
        side.decoder.require_room(1, length, host.free_memory() // len(sides), at_once=_COPIES * length)
        if (gpu := side.pair.setup.gpu) and gpu.memory_bytes:
            side.decoder.require_room(1, length, gpu.memory_bytes // len(sides), at_once=length)

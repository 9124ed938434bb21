"""Find the tokenizer beside two decoders, and turn text into tokens and back."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from modeltests.common.errors import UserError
from modeltests.model_pair.records import Span

_FILE = "tokenizer.json"
_CHUNK = 1 << 14  # characters that are read at a time
_OVERLAP = 1 << 11  # characters


class NoTokenizer(UserError):
    """Neither model has a tokenizer, or the library that reads one is missing."""


class Vocabulary:
    """The tokenizer that two models share."""

    def __init__(self, models: Sequence[Path]) -> None:
        """Read the one beside either model, or above its folder `onnx`. Raises UserError if the two differ."""
        paths = list(dict.fromkeys(filter(None, map(_beside, models))))
        if not paths:
            remedy = "Copy the model's own there, or give --samples an .npz file of input_ids."
            raise NoTokenizer(f"{models[0]}: there is no {_FILE} beside it, and --text needs one. {remedy}")
        self._tokenizer, *others = map(_load, paths)
        if any(each.get_vocab() != self._tokenizer.get_vocab() for each in others):
            remedy = "Compare two forms of one model."
            raise UserError(f"{paths[0]} and {paths[1]} have different vocabularies. {remedy}")
        word = self._encoded("a")
        self.start: list[int] = list(takewhile(lambda token: token not in word, self._tokenizer.encode("a").ids))

    def tokens(self, path: Path) -> Iterator[int]:
        """Yield the tokens of a file, as if it were read whole. Raises UserError.

        A cut changes the tokens near it. So each chunk starts with the end of the last, and takes over in its middle.
        """
        overlap, done = "", 0
        for chunk in _chunks(path):
            tokens = self._encoded(overlap + chunk)[done:]
            overlap = (overlap + chunk)[-_OVERLAP:]
            shared = len(self._encoded(overlap))
            held = min(shared // 2, len(tokens))
            yield from tokens[: len(tokens) - held]
            done = shared - held
        yield from self._encoded(overlap)[done:]

    def _encoded(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def passage(self, tokens: list[int], differs: Sequence[bool]) -> list[Span]:
        """Turn tokens into text, in spans that are marked alike. A character of several tokens stays whole."""
        whole, spans, count, start = self._text(tokens), [], 0, 0
        for marked, run in groupby(differs):
            count += len(list(run))
            end = max(start, len(self._text(tokens[:count]).rstrip("\N{REPLACEMENT CHARACTER}")))
            spans.append(Span(whole[start:end], marked))
            start = end
        return spans

    def _text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=False))


def _beside(model: Path) -> Path | None:
    folders = model.parents[: 2 if model.parent.name == "onnx" else 1]
    return next((folder / _FILE for folder in folders if (folder / _FILE).is_file()), None)


def _load(path: Path) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise NoTokenizer("--text needs Hugging Face's tokenizers. Run: pip install 'modeltests[text]'") from None
    try:
        described = json.loads(path.read_bytes()) | {"truncation": None, "padding": None}
        tokenizer = Tokenizer.from_str(json.dumps(described))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # before 1.0, it needs none
    except Exception as error:  # it raises no narrower class
        raise UserError(f"{path}: not a tokenizer that can be read ({error}). Get a fresh copy.") from None


def _chunks(path: Path) -> Iterator[str]:
    not_text = UserError(f"{path}: this is not UTF-8 text. Save the file as UTF-8.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            while chunk := file.read(_CHUNK):
                if "\0" in chunk:
                    raise not_text
                yield chunk
    except UnicodeDecodeError:
        raise not_text from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Give --text a file of text.") from None

"""A made-up language, with a tokenizer that suits the tiny decoders."""

import json

import numpy as np

_CONSONANTS, _VOWELS = "bcdfgh", "aeiou"


def made_up_text(words):
    known = [*(first + second for first in _CONSONANTS for second in _VOWELS), "<script>", "&", "é\n"]
    return " ".join(np.random.default_rng(0).choice(known, words))


def write_tokenizer(folder, letters=""):
    """Write a byte-level tokenizer.json that starts each text with <s>. As many do, it truncates."""
    merges = [["Ġ", each] for each in _CONSONANTS] + [[f"Ġ{a}", b] for a in _CONSONANTS for b in _VOWELS[:3]]
    tokens = ["<s>", *letters, *_CONSONANTS, *_VOWELS, *"srpt<>&ĠĊÃ©", *map("".join, merges)]
    in_bytes = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    template = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    described = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 20, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [{"id": 0, "content": "<s>", "special": True, **flags}],
        "pre_tokenizer": in_bytes,
        "decoder": in_bytes,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template,
            "pair": [*template, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
        },
        "model": {"type": "BPE", "vocab": {token: number for number, token in enumerate(tokens)}, "merges": merges},
    }
    (folder / "tokenizer.json").write_text(json.dumps(described))

"""Compare the peak memory of `qualify --text` for 100 windows and for 1,000.

    python -m benchmarks.model_pair.text_memory [--vocabulary N] [--length N]

The models are the tests' tiny decoder in FP32 and int4, with as many logits as a real one has.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.model_pair.qualify_models import peak_mib
from modeltests.model_pair.language.vocabulary import Vocabulary
from modeltests.suites.builtin import decoder
from tests.support.decoders import genai_decoder
from tests.support.texts import made_up_text, write_tokenizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocabulary", type=int, default=49_152)
    parser.add_argument("--length", type=int, default=16)
    given, peaks = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder, text = Path(name), Path(name, "text.txt")
        with patch.object(decoder, "VOCABULARY", given.vocabulary):
            base, new = genai_decoder(folder / "fp32"), genai_decoder(folder / "int4", int4=True)
        write_tokenizer(base.parent)
        text.write_text(made_up_text(1000), encoding="utf-8")
        words_in_a_window = 1000 * (given.length - 1) / len(list(Vocabulary([base]).tokens(text)))
        command = [sys.executable, "-m", "modeltests", "qualify", "--base", base, "--new", new, "--text", text]
        command += ["--dim", f"sequence_length={given.length}", "--mode", "validate", "-o", folder / "qualify"]
        for windows in (100, 1000):
            text.write_text(made_up_text(round(windows * words_in_a_window)), encoding="utf-8")
            peaks.append(peak_mib(command))
            found = json.loads((folder / "qualify/qualify.json").read_text())
            print(f"{found['samples']} windows: {peaks[-1]:.0f} MiB", flush=True)
    print(f"{peaks[1] / peaks[0]:.2f} times")


if __name__ == "__main__":
    main()

"""`qualify` for two decoders, on a text or on tokens."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from tokenizers import Tokenizer

import modeltests
from modeltests.backends import host
from modeltests.common.errors import UserError
from modeltests.model_pair.language.vocabulary import Vocabulary
from modeltests.model_pair.options import QualifyRequest, model_at, settings_for
from modeltests.model_pair.qualify import qualify_models
from tests.support.decoders import genai_decoder, optimum_decoder, streaming_lstm
from tests.support.texts import made_up_text, write_tokenizer

TEXT = made_up_text(2000)
LENGTH = 48


def tokenizer_of(home):
    return Tokenizer.from_file(str(home / "fp32/tokenizer.json")).compile()


def tokens_of(home, text=TEXT):
    return tokenizer_of(home).encode(text, add_special_tokens=False, truncation=None).ids


def windows_of(home):
    tokens = tokens_of(home)
    return np.array([[0, *tokens[at : at + LENGTH - 1]] for at in range(0, len(tokens) - LENGTH + 2, LENGTH - 1)])


def by_hand(home, windows):
    """The metrics, from plain calls of the two models."""
    empty = {f"past_key_values.{n}.{part}": np.zeros((1, 2, 0, 16), "f") for n in (0, 1) for part in ("key", "value")}
    logs, labels = [], np.concatenate([each[1:] for each in windows])
    for name in ("fp32", "int4"):
        session = onnxruntime.InferenceSession(home / name / "model.onnx")
        feeds = ({"input_ids": each[None], "attention_mask": np.ones_like(each[None]), **empty} for each in windows)
        logits = np.concatenate([session.run(["logits"], each)[0][0, :-1] for each in feeds]).astype(float)
        logs.append(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))
    base, new = (np.exp(-each[np.arange(len(labels)), labels].mean()) for each in logs)
    divergence = (np.exp(logs[0]) * (logs[0] - logs[1])).sum(axis=1).mean()
    found = {"perplexity": new, "base_perplexity": base, "relative_perplexity": new / base, "kl_divergence": divergence}
    return found, logs[0].argmax(axis=1) == logs[1].argmax(axis=1)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("decoders")
    for name in ("fp32", "int4"):
        write_tokenizer(genai_decoder(home / name, int4=name == "int4").parent)
    write_tokenizer(optimum_decoder(home / "plain").parent)
    (home / "text.txt").write_text(TEXT, encoding="utf-8")
    return home


@pytest.fixture
def qualify(home, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", str(tmp_path / "locks"))

    def in_process(base="fp32", new="int4", require="kl_divergence<=5", dim=f"sequence_length={LENGTH}", **changes):
        pair = tuple(home / each / "model.onnx" for each in (base, new))
        request = replace(QualifyRequest(pair, None, [require], text=home / "text.txt"), **changes)
        options = {"mode": None if "speedup" in require else "validate", "no_config": True, "dim": dim}
        return qualify_models(request, settings_for(options, has_samples=False))

    return in_process


def test_a_text_gives_the_metrics_of_a_plain_script_and_shows_its_passages(cli, home):
    sides = ("--base", home / "fp32", "--new", home / "int4", "--text", home / "text.txt")
    done = cli("qualify", *sides, "--dim", f"sequence_length={LENGTH}", "--require", "kl_divergence<=1")
    found, windows = json.loads((cli.home / "qualify/qualify.json").read_text()), windows_of(home)
    expected, agrees = by_hand(home, windows)
    assert done.code == 0 and found["samples"] == len(windows), done.text
    for name, value in (expected | {"top1_agreement": agrees.mean()}).items():
        metric = found["metrics"][name]
        assert metric["low"] < metric["value"] == pytest.approx(value, rel=1e-5) and metric["value"] < metric["high"]
    assert {name for name in found["metrics"] if "speedup" in name} == {"prefill_speedup", "decode_speedup"}

    worst, tokenizer = found["differing"][0], tokenizer_of(home)
    number = int(worst["name"].removeprefix("window "))
    changed = windows[number, 1:][~agrees.reshape(len(windows), -1)[number]]
    assert "".join(span["text"] for span in worst["passage"]) == tokenizer.decode(windows[number], False)
    assert "".join(span["text"] for span in worst["passage"] if span["differs"]) == tokenizer.decode(changed, False)
    passages = (cli.home / "qualify/qualify.html").read_text().partition('id="passages"')[2].partition("</section>")[0]
    assert "<mark>" in passages and "&lt;s&gt;" in passages and "<s" not in passages


def test_stored_tokens_need_no_other_input_and_their_padding_counts_for_nothing(home, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", str(tmp_path / "locks"))
    windows = windows_of(home)[:32]
    mask = np.arange(LENGTH) < np.arange(10, 42)[:, None]
    np.savez(tmp_path / "padded.npz", input_ids=windows * mask, attention_mask=mask)
    found = modeltests.qualify(
        home / "fp32", home / "int4", tmp_path / "padded.npz", "perplexity<=1e4", mode="validate"
    )
    expected, _ = by_hand(home, [row[shown] for row, shown in zip(windows, mask, strict=True)])
    assert found.go and {name: found.metrics[name].value for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("fault", ["position", "forgets"])
def test_a_broken_cache_is_no_go_although_every_metric_is_perfect(qualify, tmp_path, fault):
    found = qualify("plain", optimum_decoder(tmp_path / fault, fault=fault).parent)
    assert found.metrics["kl_divergence"].value < 1e-9 and found.exit_code == 1
    assert "the later steps of the new model are wrong" in found.failures[0]


def test_a_cache_that_is_broken_in_both_is_no_go(qualify, home, tmp_path):
    base, new = (optimum_decoder(tmp_path / name, fault="position").parent for name in ("base", "new"))
    shutil.copy(home / "fp32/tokenizer.json", new)
    found = qualify(base, new)
    assert found.exit_code == 4 and "so its cache is wrong" in found.unchecked[0]


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "code"), [(None, 0), ("position", 1)])
def test_activations_that_round_differently_in_steps_neither_fail_nor_hide_a_fault(qualify, tmp_path, fault, code):
    model = optimum_decoder(tmp_path / "int8", fault=fault)
    quantization.quantize_dynamic(model, model, reduce_range=True)
    assert qualify("plain", model.parent).exit_code == code


def test_one_repeated_line_proves_nothing(qualify, tmp_path):
    (tmp_path / "line.txt").write_text(f"{TEXT[:200]}\n" * 40, encoding="utf-8")
    found = qualify(text=tmp_path / "line.txt")
    assert found.requirements[0].holds and found.exit_code == 4 and "samples differ" in found.unchecked[0]


@pytest.mark.slow
def test_a_repair_meets_a_limit_on_the_divergence(qualify, home, tmp_path):
    model = onnx.load(home / "int4/model.onnx")
    (spoilt,) = (node for node in model.graph.node if node.output[0] == "logits")
    (scales,) = (each for each in model.graph.initializer if each.name == spoilt.input[2])
    scales.CopyFrom(onnx.numpy_helper.from_array(2 * onnx.numpy_helper.to_array(scales), scales.name))
    onnx.save(model, genai_decoder(tmp_path / "spoilt"))
    found = qualify(new=tmp_path / "spoilt", require="kl_divergence<=0.2", repair=tmp_path / "repaired.onnx")
    assert found.go and found.search.trials[0].values["kl_divergence"] > 0.2 and len(found.search.chosen.nodes) == 1


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_long_text_gives_the_tokens_of_the_whole_however_it_is_saved(home, tmp_path, encoding, newline):
    (tmp_path / "long.txt").write_text(TEXT * 6, encoding=encoding, newline=newline)
    assert list(Vocabulary([home / "fp32/model.onnx"]).tokens(tmp_path / "long.txt")) == tokens_of(home, TEXT * 6)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_text_that_is_not_utf8_is_refused(home, tmp_path, encoding):
    (tmp_path / "text.txt").write_text("café" if encoding == "cp1252" else "ba ce", encoding=encoding)
    with pytest.raises(UserError, match="Save the file as UTF-8"):
        list(Vocabulary([home / "fp32/model.onnx"]).tokens(tmp_path / "text.txt"))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"dim": "sequence_length=2000"}, "past its context of 1024"),
        ({"dim": "batch_size=2"}, "Write --dim sequence_length=N"),
        ({"require": "speedup>=1"}, "Require prefill_speedup or decode_speedup"),
        ({"samples": Path("samples.npz")}, "--text and --samples"),
    ],
)
def test_a_bad_request_is_refused(qualify, changes, said):
    with pytest.raises(UserError, match=said):
        qualify(**changes)


def test_files_that_do_not_fit_are_refused(qualify, tmp_path):
    (tmp_path / "short.txt").write_text("ba ce")
    with pytest.raises(UserError, match="one window takes 128"):
        qualify(text=tmp_path / "short.txt", dim=None)
    with pytest.raises(UserError, match="no decoder"):
        qualify(new=streaming_lstm(tmp_path / "lstm").parent)
    bare = genai_decoder(tmp_path / "bare").parent
    with pytest.raises(UserError, match=r"no tokenizer\.json"):
        qualify(bare, bare)
    write_tokenizer(bare, letters="xyz")
    with pytest.raises(UserError, match="different vocabularies"):
        qualify(new=bare)
    shutil.copy(bare / "model.onnx", bare / "encoder.onnx")
    with pytest.raises(UserError, match="2 model files"):
        model_at(str(bare))


def test_a_machine_that_lacks_memory_or_the_extra_is_told_so(qualify, monkeypatch):
    monkeypatch.setattr(host, "free_memory", lambda: 1 << 20)
    with pytest.raises(UserError, match="of memory is free"):
        qualify(dim="sequence_length=1000")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(UserError, match=r"pip install 'modeltests\[text\]'"):
        qualify()

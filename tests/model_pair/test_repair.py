"""`qualify --repair`, and the advice after a no-go."""

import json
import shlex
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import modeltests
from modeltests.common.files import partial_name
from modeltests.model_pair.metrics.requirements import parse
from modeltests.model_pair.options import QualifyRequest
from modeltests.model_pair.repair.output import check_request, publish
from modeltests.worker.fp16 import convert
from tests.support import models

RANDOM = np.random.default_rng(0)
X, FRESH = RANDOM.normal(size=(2, 200, 8)).astype(np.float32)
W1, W2, W3 = (RANDOM.normal(size=shape) for shape in ((8, 16), (16, 16), (16, 10)))
W1[:, 0], W2[0, 0] = 0, 300  # that weight meets only zeros, and takes all of the range from the others
HOSTILE = "<script>|'*c*"
LAYERS = "a = MatMul(x, w1) \n c = MatMul(a, w2) \n y = MatMul(c, w3)"
FLAGS = ("--base", "base.onnx", "--new", "new.onnx", "--samples", "samples.npz", "--require", "psnr>=35")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": np.concatenate([X, FRESH])}])

    def get_next(self):
        return next(self.feeds, None)


def save(path, body=LAYERS, **more):
    model = models.parse(f"g (float[n,8] x) => (float[n,10] y) {{ {body} }}")
    weights = {"w1": W1, "w2": W2, "w3": W3} | more
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(v), k) for k, v in weights.items())
    for node in model.graph.node:
        node.name = HOSTILE if node.output[0] == "c" else node.output[0]
    onnx.save(model, path)
    return path


def quantise(home, form="QDQ", **options):
    paths = home / "base.onnx", home / "new.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, reduce_range=True, **options)
    else:
        quantization.quantize_static(
            *paths, Calibration(), quantization.QuantFormat[form], reduce_range=True, **options
        )


def psnr(home, name):
    base, new = (onnxruntime.InferenceSession(home / each).run(None, {"x": FRESH})[0] for each in ("base.onnx", name))
    return 10 * np.log10(np.abs(base).max() ** 2 / np.mean((new - base) ** 2))


@pytest.fixture
def home(cli, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", cli.env["MODELTESTS_LOCKS"])
    save(cli.home / "base.onnx")
    quantise(cli.home)
    np.savez(cli.home / "samples.npz", x=X)
    return cli.home


def repaired(home, require="psnr>=35", samples=None, **options):
    models, samples = (home / "base.onnx", home / "new.onnx"), samples or home / "samples.npz"
    return modeltests.qualify(*models, samples, require, repair=home / "out.onnx", **{"mode": "validate"} | options)


def test_the_advice_helps_and_its_command_repairs(cli, home):
    done, found = cli("qualify", *FLAGS, "--mode", "validate"), home / "qualify/qualify.json"
    advice, command = (json.loads(found.read_text())[key] for key in ("search", "repair_command"))
    assert done.code == 1 and [each["nodes"] for each in advice["trials"]] == [[], [HOSTILE]], done.text
    assert advice["trials"][0]["values"]["psnr"] < 30 < advice["trials"][1]["values"]["psnr"]
    assert command in done.out and advice["setting"] in done.out and repr(HOSTILE) in advice["setting"]
    for name in ("summary.md", "qualify.html"):
        text = (home / "qualify" / name).read_text()
        assert "--repair" in text and "helped to restore" in text and "<script>|" not in "".join(text.split("```")[::2])
    assert text.count("<circle") == 2

    done = cli(*shlex.split(command)[1:])
    found = json.loads(found.read_text())
    assert (done.code, found["samples"], found["search"]["samples"]) == (0, 150, 50), done.text
    assert found["search"]["chosen"]["nodes"] == [HOSTILE] and "keeps 2 of 3 products" in done.out
    assert found["repair"]["written"] and found["new"]["model"] == str(home / "new-repaired.onnx")
    assert psnr(home, "new.onnx") < 35 < psnr(home, "new-repaired.onnx")
    quantise(home, **eval(f"dict({advice['setting']})"))
    assert psnr(home, "new.onnx") > 35


def test_no_sample_that_chose_judges_although_a_generator_repeats_them(home):
    seen = []

    def close(base, new, sample):
        seen.append(sample["x"].tobytes())
        return np.linalg.norm(new["y"] - base["y"]) / np.linalg.norm(base["y"])

    found = repaired(home, "close<=0.1", ({"x": row[None]} for row in [*X[:60], *X]), metrics={"close": close})
    assert found.go and found.search.chosen.nodes == [HOSTILE] and (home / "out.onnx").exists()
    choosing, judging = set(seen[60 + len(X) : -found.samples]), set(seen[-found.samples :])
    assert (len(choosing), len(judging), len(choosing | judging)) == (50, 150, 200)


def test_if_only_the_base_passes_an_earlier_file_is_left_alone(home):
    (home / "out.onnx").write_bytes(b"earlier")
    found = repaired(home, "psnr>=90")
    assert (found.exit_code, found.samples, (home / "out.onnx").read_bytes()) == (1, 200, b"earlier")
    assert "only the base" in found.repair.outcome and "left from before" in found.notes[-1]


def test_a_repair_that_fails_on_the_other_samples_is_not_written_or_tried_again(home):
    calls = []

    def fickle(base, new, sample):
        """Fail the candidate, and then all but the samples that the trials see."""
        calls.append(key := sample["x"].tobytes())
        return len(calls) > len(X) and key in calls[len(X) : len(X) + 50]

    found = repaired(home, "fickle>=0.5", metrics={"fickle": fickle})
    assert (found.exit_code, found.samples, found.metrics["fickle"].value) == (1, 150, 0)
    assert not found.repair.written and not (home / "out.onnx").exists()


def test_an_overflow_in_fp16_is_repaired_on_the_cpu(home):
    body = (
        "a = MatMul(x, w1) \n b = Mul(a, big) \n c = Mul(b, b) \n d = Sqrt(c) \n e = Div(d, big) \n y = MatMul(e, w3)"
    )
    convert(save(home / "base.onnx", body, big=1000), home / "new.onnx")
    found = repaired(home)
    assert found.go and found.new.emulated and found.search.chosen.kept == 2, found.verdict.line
    assert HOSTILE in found.search.chosen.nodes


@pytest.mark.slow
@pytest.mark.parametrize("form", ["QOperator", "dynamic"])
def test_each_form_is_repaired_on_drawn_inputs_and_timed(home, form):
    quantise(home, form)
    found = modeltests.qualify(home / "base.onnx", home / "new.onnx", require="cosine>=0.99", repair=home / "out.onnx")
    assert found.go and found.search.chosen.nodes == [HOSTILE] and psnr(home, "out.onnx") > 35
    assert found.repair.speedups.keys() == {"candidate", "repaired"} and found.repair.bytes["repaired"]


@pytest.mark.slow
@pytest.mark.parametrize("external", [False, True])
def test_a_candidate_that_passes_is_written_as_it_is(home, external):
    onnx.save(onnx.load(home / "new.onnx"), home / "new.onnx", save_as_external_data=external, size_threshold=200)
    found = repaired(home, "psnr>=1")
    assert found.go and found.samples == 200 and "needs no repair" in found.repair.outcome
    assert psnr(home, "out.onnx") == psnr(home, "new.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"repair_budget": 1e-3}, "the time ran out"),
        ({"samples": {"x": X[:36]}}, "Give at least 40"),
        ({"require": "psnr>=300"}, "not even the base"),
        ({"require": ["psnr>=1", "speedup>=100"], "mode": None, "time_budget": 0.1}, "lacks only speed"),
    ],
)
def test_what_no_search_can_cure_is_said(home, options, said):
    found = repaired(home, **options)
    assert found.exit_code == 1 and said in found.repair.outcome and not (home / "out.onnx").exists()


@pytest.mark.slow
def test_graphs_that_do_not_match_are_refused(home):
    save(
        home / "base.onnx",
        "p = MatMul(x, v) \n q = MatMul(p, w2) \n r = Tanh(q) \n s = MatMul(r, w3) \n y = Neg(s)",
        v=W1,
    )
    model = onnx.load(home / "base.onnx")
    for node in model.graph.node:
        node.name = f"other_{node.name}"
    onnx.save(model, home / "base.onnx")
    with pytest.raises(modeltests.UserError, match=r"cannot be matched.*p, q, s"):
        repaired(home)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"repair": "new.onnx"}, "would overwrite"),
        ({"repair": "link.onnx"}, "would overwrite"),
        ({"repair": "hard.onnx"}, "would overwrite"),
        ({"repair": "weights.onnx"}, "would overwrite"),
        ({"repair": "none/out.onnx"}, "Choose a folder that exists"),
        ({"repair": "out.ort"}, "ends in .onnx"),
        ({"require": []}, "needs a limit on quality"),
        ({"require": ["speedup>=2"]}, "needs a limit on quality"),
        ({"builds": ["a", "b"]}, "two builds"),
        ({"repair_budget_s": 0}, "above 0"),
        ({"repair_budget_s": float("inf")}, "above 0"),
        ({"repair": None, "repair_budget_s": 5}, "needs --repair"),
    ],
)
def test_a_repair_that_could_not_be_made_or_written_is_refused(tmp_path, changes, said):
    base, new = save(tmp_path / "base.onnx"), save(tmp_path / "new.onnx")
    onnx.save(onnx.load(base), base, save_as_external_data=True, location="weights.onnx.data", size_threshold=0)
    (tmp_path / "link.onnx").symlink_to(base)
    (tmp_path / "hard.onnx").hardlink_to(new)
    request = replace(QualifyRequest((base, new), None, ["psnr>=35"], repair="out.onnx"), **changes)
    with pytest.raises(modeltests.UserError, match=said):
        check_request(replace(request, repair=request.repair and tmp_path / request.repair), parse(request.require))


def test_a_model_is_published_with_its_weights(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    model = save(scratch / "out.onnx")
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="out.onnx.data", size_threshold=0)
    (tmp_path / "out.onnx").write_bytes(b"earlier")
    publish(model, tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == onnx.load(model)
    assert {each.name for each in tmp_path.iterdir()} == {"scratch", "out.onnx", "out.onnx.data"}


def test_a_full_disk_loses_no_earlier_model(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    model = save(scratch / "out.onnx")
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="out.onnx.data", size_threshold=0)
    (tmp_path / "out.onnx").write_bytes(b"earlier")
    (tmp_path / partial_name("out.onnx")).symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        publish(model, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == b"earlier" and not (tmp_path / "out.onnx.data").exists()


def test_a_repair_meets_a_limit_on_the_agreement(home):
    found = repaired(home, "top1_agreement>=0.85")
    assert found.go and found.search.trials[0].values["top1_agreement"] < 0.85 and found.search.chosen.kept

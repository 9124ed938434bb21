"""Two models get no go for an output that no requirement covers, or on samples that any model would pass."""

import json

import numpy as np
import onnx
import pytest

from modeltests.model_pair import blind_spots
from modeltests.model_pair.batch_runner import BatchOutputs
from modeltests.model_pair.metrics import requirements
from modeltests.model_pair.options import OwnMetrics
from modeltests.model_pair.totals import Totals
from modeltests.results.tolerances import Override, Tolerances
from tests.model_pair.test_scoring import FOUND
from tests.support import models

RANDOM = np.random.default_rng(0)
X, FEATURES, LOGITS = (RANDOM.normal(size=(600, 1, 10)).astype(np.float32) for _ in range(3))
PICKED = LOGITS.argmax(-1)
BIASED = LOGITS + np.float32([99, *[0] * 9])
TOP1, COSINE, RELATIVE = "top1_agreement>=0.99", "cosine>=0.99", "relative_accuracy>=0.95"


def judged(base, changes, *require, x=X, labels=None, rules=()):
    """Say "fails" if a requirement does, and otherwise why there is no go."""
    samples = {"x": x} if labels is None else {"x": x, "labels": labels}
    batch, required = (
        BatchOutputs(list(map(str, range(len(x)))), samples, base, base | changes),
        requirements.parse(require),
    )
    totals = Totals(batch, [each.metric for each in required], Tolerances(rules), OwnMetrics())
    totals.add(batch)
    tallies = totals.tallies
    decided = [
        requirements.decide(each, tallies[each.metric].metric(), tallies[each.metric].metric)
        if each.metric in tallies
        else each
        for each in required
    ]
    assert all(each.holds is not None for each in decided if each.metric != "speedup")
    return "fails" if any(each.holds is False for each in decided) else " ".join(blind_spots.reasons(decided, totals))


@pytest.mark.parametrize(
    ("base", "wrong", "required", "remedy"),
    [
        ({"features": FEATURES, "label": PICKED}, PICKED + 1, COSINE, TOP1),
        (
            {"logits": LOGITS, "word": PICKED.astype(str).astype(object)},
            np.full((600, 1), "", object),
            TOP1,
            "exact_agreement>=0.99",
        ),
        ({"age": FEATURES, "mood": LOGITS}, -LOGITS, TOP1, COSINE),
        ({"logits": LOGITS, "tiny": FEATURES * 1e-5}, FEATURES * -1e-5, TOP1, COSINE),
        ({"features": FEATURES, "price": LOGITS[..., 0]}, -LOGITS[..., 0], COSINE, "psnr>=40"),
        ({"y": LOGITS}, -LOGITS, "speedup>=1", COSINE),
    ],
)
def test_an_output_that_differs_needs_a_requirement_and_the_one_offered_catches_it(base, wrong, required, remedy):
    name = list(base)[-1]
    assert judged(base, {}, required) == ""
    said = judged(base, {name: wrong}, required)
    assert f"differ in '{name}', which no requirement covers" in said and f'--require "{remedy}"' in said
    assert judged(base, {name: wrong}, required, remedy) == "fails"


def test_classes_are_not_taken_from_features_and_a_picture_of_bytes_counts():
    assert judged({"features": FEATURES, "logits": LOGITS}, {"logits": -LOGITS}, TOP1) == "fails"
    picture = np.uint8(np.abs(LOGITS) * 50)
    assert judged({"y": FEATURES, "picture": picture}, {"picture": 255 - picture}, "psnr>=40") == "fails"


def test_rounding_or_what_a_rule_allows_needs_no_requirement():
    base = {"logits": LOGITS, "features": FEATURES}
    assert judged(base, {"features": FEATURES.astype(np.float16)}, TOP1) == ""
    assert judged(base, {"features": FEATURES + 0.1}, TOP1, rules=(Override({"atol": 0.2}, ("features",)),)) == ""


def test_the_masks_of_detections_are_judged_by_a_rule_or_rule_out_a_go():
    base = {name: np.stack([value] * 80) for name, value in FOUND.items()}
    base["masks"] = RANDOM.random((80, 4, 3, 3), np.float32)
    wrong, required, rules = (
        {"masks": 1 - base["masks"]},
        "detection_agreement>=0.9",
        (Override({"atol": 0.1}, ("masks",)),),
    )
    assert judged(base, {name: value[:, ::-1] for name, value in base.items()}, required, x=X[:80]) == ""
    assert "differ in 'masks', which no requirement covers. Give a rule" in judged(base, wrong, required, x=X[:80])
    assert judged(base, wrong, required, x=X[:80], rules=rules) == "fails"
    assert judged(base, {"masks": base["masks"] + 0.05}, required, x=X[:80], rules=rules) == ""


@pytest.mark.parametrize(
    ("outputs", "required", "samples", "said"),
    [
        (LOGITS[[0] * 600], COSINE, {"x": 0 * X}, "all 600 samples are the same"),
        (LOGITS[np.arange(600) % 50], TOP1, {"x": X[np.arange(600) % 50]}, "only 50 of 600 samples differ"),
        (0 * LOGITS, "psnr>=40", {}, "the same answer for every sample"),
        (BIASED, TOP1, {}, "picks one class for 100.0%"),
        (np.concatenate([LOGITS[:3], BIASED[3:]]), TOP1, {}, "picks one class for 99."),
        (BIASED, "top5_agreement>=0.99", {}, "picks one of 5 classes"),
        (BIASED, "accuracy>=0.9", {"labels": 0 * PICKED}, "100.0% of the samples have the same label"),
        (LOGITS, "relative_accuracy>=0.9", {"labels": RANDOM.permutation(PICKED)}, "the new one from a guess"),
    ],
)
def test_samples_that_any_model_would_pass_give_no_go(outputs, required, samples, said):
    assert said in judged({"y": outputs}, {}, required, **samples)


def test_sound_samples_raise_no_alarm():
    assert judged({"y": LOGITS}, {}, TOP1, RELATIVE, "accuracy>=0.9", "top5_agreement>=0.99", labels=PICKED) == ""
    assert judged({"embedding": BIASED}, {}, COSINE) == ""
    assert judged({"price": LOGITS[..., 0]}, {}, "psnr>=40") == ""
    repeated = np.arange(600) % 500
    assert judged({"y": LOGITS[repeated]}, {}, TOP1, x=X[repeated]) == ""


def test_the_command_exits_4_with_each_remedy(cli):
    graph = "g (float[1,10] x) => (float[1,10] y, int64[1,1] label) {{ y = Neg(x) \n label = {} <axis=1> (x) }}"
    for name, operator in (("base", "ArgMax"), ("new", "ArgMin")):
        onnx.save(models.parse(graph.format(operator)), cli.home / f"{name}.onnx")
    np.save(cli.home / "x.npy", X[[0] * 600])
    flags = ("--samples", "x.npy", "--require", COSINE, "--mode", "validate", "--json")
    done = cli("qualify", "--base", "base.onnx", "--new", "new.onnx", *flags)
    alike, uncovered = json.loads(done.out)["unchecked"]
    assert done.code == 4 and "samples are the same" in alike and "'label'" in uncovered, done.text
    done = cli("qualify", "--base", "base.onnx", "--new", "base.onnx", *flags[2:])
    assert done.code == 4 and "the same file" in done.out, done.text

"""A decoder with unusual ports is stepped, or else its result says that it was not."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import modeltests
from modeltests.gate.strength import weaker_check
from modeltests.results.records import Stepped
from tests.suites.test_state import EXPORT, SUMS, write
from tests.support.command import Command
from tests.support.decoders import optimum_decoder, streaming_lstm
from tests.support.runs import result


def with_input(path, name, kind, shape, nodes, instead_of=None):
    """Give a model one more input, and put some nodes before its own."""
    model = onnx.load(path)
    ports = [port for port in model.graph.input if port.name != instead_of]
    del model.graph.input[:]
    model.graph.input.extend([*ports, helper.make_tensor_value_info(name, kind, shape)])
    for text in reversed(nodes):
        model.graph.node.insert(0, onnx.parser.parse_node(text))
    onnx.save(model, path)


def with_mask_of_four_axes(path):
    nodes = ["two = Constant <value_ints = [1, 2]> ()", "attention_mask = Squeeze(mask, two)"]
    with_input(path, "mask", TensorProto.INT64, ["batch_size", 1, 1, "total"], nodes, "attention_mask")
    return path


def with_cache_position(path):
    nodes = ["zero = Constant <value_ints = [0]> ()", "position_ids = Unsqueeze(cache_position, zero)"]
    with_input(path, "cache_position", TensorProto.INT64, ["sequence_length"], nodes, "position_ids")


def with_embeddings(path):
    model = onnx.load(path)
    (lookup,) = (node for node in model.graph.node if "input_ids" in node.input)
    lookup.CopyFrom(helper.make_node("Identity", ["inputs_embeds"], lookup.output))
    onnx.save(model, path)
    with_input(path, "inputs_embeds", TensorProto.FLOAT, ["batch_size", "sequence_length", 32], [], "input_ids")


def with_nameless_outputs(path):
    model = onnx.load(path)
    for number, port in enumerate(model.graph.output[1:]):
        model.graph.node.append(helper.make_node("Identity", [port.name], [f"output_{number}"]))
        port.name = f"output_{number}"
    onnx.save(model, path)


def with_sample_rate(path):
    model = onnx.load(path)
    model.graph.input[0].name = "input"
    onnx.save(model, path)
    branches = (
        "then_branch = a () => (same) { same = Identity(input) }, else_branch = b () => (less) { less = Neg(input) }"
    )
    nodes = ["rate = Constant <value_int = 16000> ()", "high = Equal(sr, rate)", f"x = If(high) <{branches}>"]
    with_input(path, "sr", TensorProto.INT64, [], nodes)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    cli = Command(tmp_path_factory.mktemp("unusual"))
    changes = {
        "mask": with_mask_of_four_axes,
        "nameless": with_nameless_outputs,
        "embeddings": with_embeddings,
        "places": with_cache_position,
    }
    for name, change in changes.items():
        change(optimum_decoder(cli.home / name))
    with_cache_position(optimum_decoder(cli.home / "wrong-places", fault="position"))
    with_sample_rate(streaming_lstm(cli.home / "rate"))
    (data := cli.home / "stored/test_data_set_0").mkdir(parents=True)
    write(data.parent / "model.onnx", SUMS.format("r1i", "r1o"))
    np.savez(data / "inputs.npz", x=np.ones((1, 4), "f"), r1i=np.ones((2, 1, 4), "f"))
    entries = [{"model_name": name, "model_path": f"{name}/model.onnx"} for name in (*changes, "wrong-places", "rate")]
    entries += [
        {"model_name": "accepted", "model_path": "mask/model.onnx", "state": False},
        {"model_name": "stored", "model_path": "stored/model.onnx", "test_data_path": ".", "state": {"r1i": "r1o"}},
    ]
    (cli.home / "list.json").write_text(json.dumps(entries))
    return cli.validate(cli.home / "list.json")


@pytest.mark.parametrize(("name", "why"), [("mask", "its input 'mask'"), ("nameless", "its cache 'past_key_values")])
def test_a_cache_that_cannot_be_driven_is_unchecked_until_the_user_accepts_that(done, name, why):
    assert (done.statuses[name], done.statuses["accepted"]) == ("unchecked", "pass"), done.text
    assert "it was not stepped" in done.result(name)["message"] and why in done.result(name)["message"]


@pytest.mark.parametrize("name", ["embeddings", "places", "rate"])
def test_other_known_inputs_are_stepped(done, name):
    assert done.statuses[name] == "pass" and done.result(name)["stepped"]["steps"] == 32, done.text
    assert done.result("wrong-places")["stepped"]["wrong_step"] == 1


def test_named_pairs_count_for_stored_data_too(done):
    assert done.result("stored")["stepped"]["steps"] == 32, done.text


def test_a_result_that_is_no_longer_stepped_is_a_weaker_check():
    before = result("decoder", stepped=Stepped(8, 32, ["step by step"], "independent", True))
    assert "now is not" in weaker_check(before, result("decoder")) and not weaker_check(before, before)


LAST_LOGITS = """all_sums = Add(sums, rows) \n count = Shape <start = 1> (input_ids) \n start = Neg(count)
    end = Constant <value_ints = [999]> () \n last = Slice(all_sums, start, end, one)
    scales = Constant <value_floats = [0.1, 0.2, 0.3]> () \n scaled = Mul(last, scales) \n logits = Sin(scaled)"""


def exported(folder, *, broken=False):
    """Write the files of a decoder that follows an encoder. If it is broken, a later call doubles what it caches."""
    folder.mkdir()
    for name, text in EXPORT.items():
        if broken:
            text = text.replace("bkey = Unsqueeze(bf,", "twice = Add(bf, bf) \n bkey = Unsqueeze(twice,")
        write(folder / f"{name}.onnx", text.replace("logits = Add(sums, rows)", LAST_LOGITS))
    return folder


@pytest.mark.parametrize(("name", "broken"), [("decoder_model_merged", True), ("decoder_with_past_model", False)])
def test_qualify_steps_a_decoder_whose_samples_are_single_calls(tmp_path, monkeypatch, name, broken):
    monkeypatch.setenv("MODELTESTS_LOCKS", str(tmp_path / "locks"))
    base, new = exported(tmp_path / "base"), exported(tmp_path / "new", broken=broken)
    random = np.random.RandomState(0)
    samples = {
        "input_ids": random.randint(99, size=(40, 1, 1)),
        "past_decoder_key": np.zeros((40, 1, 1, 1, 1), "f"),
        "past_encoder_key": random.normal(size=(40, 1, 1, 2, 1)).astype("f"),
    }
    if name.endswith("merged"):  # first calls, which never reach the fault
        samples["encoder_hidden_states"] = samples["past_encoder_key"][:, 0]
        samples["use_cache_branch"] = np.zeros((40, 1), bool)
    np.savez(tmp_path / "samples.npz", **samples)
    models = (folder / f"{name}.onnx" for folder in (base, new))
    found = modeltests.qualify(*models, tmp_path / "samples.npz", "cosine>=0.99", mode="validate")
    assert found.requirements[0].holds and found.go is not broken, (found.failures, found.unchecked)
    assert any("the later steps of the new model are wrong" in text for text in found.failures) is broken


def test_qualify_gives_no_go_to_a_cache_that_it_cannot_drive(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", str(tmp_path / "locks"))
    models = (with_mask_of_four_axes(optimum_decoder(tmp_path / name)) for name in ("base", "new"))
    found = modeltests.qualify(*models, None, "cosine>=0.99", mode="validate")
    assert not found.go and any("the later steps are not judged" in text for text in found.unchecked)

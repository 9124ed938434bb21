import json
from copy import copy

import numpy as np
import onnx
import onnxruntime
import pytest

from modeltests.accuracy.reference.task import make_reference
from modeltests.common.errors import CaseError, UserError
from modeltests.runner.ray.transfer import pack
from modeltests.suites.case import Case
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.state.draws import chunks
from modeltests.suites.state.finding import find_state
from modeltests.suites.state.loop import Loop, padded
from modeltests.suites.state.names import paired_by_name
from modeltests.worker.tasks import MakeReference
from tests.suites.test_compiled import listed
from tests.support.decoders import genai_decoder, optimum_decoder, streaming_lstm

TOKENS = np.random.RandomState(0).randint(128, size=(2, 9))
# A decoder after an encoder, whose logits are the sum of its tokens so far and of the encoder's output.
EMBED = "{0}f = Cast <to = 1> (input_ids) \n {0}key = Unsqueeze({0}f, around)"
FIRST = f"{EMBED.format('a')} \n {{0}} = Identity(akey) \n {{1}} = Unsqueeze(encoder_hidden_states, one)"
LATER = f"{EMBED.format('b')} \n {{0}} = Concat <axis = 2> (past_decoder_key, bkey)"
LOGITS = "own = ReduceSum <keepdims = 0> (present_decoder_key, one) \n sums = CumSum(own, axis)"
LOGITS += "\n all = ReduceSum({}, inner) \n rows = Squeeze(all, one) \n logits = Add(sums, rows)"
CONSTANTS = "<int64[2] around = {1, 3}, int64[1] one = {1}, int64 axis = {1}, int64[3] inner = {1, 2, 3}>"
IDS, ENCODED = "int64[batch,new] input_ids", "float[batch,encoded,1] encoder_hidden_states"
PAST = "float[batch,1,past,1] past_decoder_key, float[batch,1,encoded,1] past_encoder_key"
MADE = "float[batch,total,?] logits, float[batch,1,total,1] present_decoder_key"
CROSSED = "float[batch,1,encoded,1] present_encoder_key"
EXPORT = {
    "decoder_model": f"""g ({IDS}, {ENCODED}) => ({MADE}, {CROSSED}) {CONSTANTS} {{
        {FIRST.format("present_decoder_key", "present_encoder_key")} \n {LOGITS.format("present_encoder_key")} }}""",
    "decoder_with_past_model": f"""g ({IDS}, {PAST}) => ({MADE}) {CONSTANTS} {{
        {LATER.format("present_decoder_key")} \n {LOGITS.format("past_encoder_key")} }}""",
    "decoder_model_merged": f"""g ({IDS}, {ENCODED}, {PAST}, bool[1] use_cache_branch) => ({MADE}, {CROSSED})
        {CONSTANTS} {{ present_decoder_key, present_encoder_key, used = If(use_cache_branch) <
            then_branch = later () => (k, junk, kept) {{
                {LATER.format("k")} \n junk = Neg(past_encoder_key) \n kept = Identity(past_encoder_key) }},
            else_branch = first () => (l, c, d) {{ {FIRST.format("l", "c")} \n d = Identity(c) }}>
        {LOGITS.format("used")} }}""",
}
SUMS = """g (float[?,4] x, float[2,?,4] {0}) => (float[?,4] y, float[2,?,4] {1}) <float[4] w = {{1, 2, 3, 4}}> {{
    y = Mul(x, w) \n {1} = Add({0}, x) }}"""


def write(path, text):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text), path)
    return path


def run(file, feeds):
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, feeds), strict=True))


def drawn(model, folder, free_bytes=None, **choices):
    """The inputs of each drawn data set, by name."""
    folder.mkdir(exist_ok=True)
    made = make_reference(MakeReference(model, (), folder, draws=Choices(**choices), free_bytes=free_bytes), print)
    return {data.name: data.inputs() for data in open_data_sets(made.data_sets, read_signature(model))}


@pytest.mark.parametrize(
    "pairs",
    [
        {"past_key_values.0.key": "present.0.key", "past_key_values.10.key": "present.10.key"},
        {"past_0": "present_0"},
        {"state": "stateN"},
        {"h0": "hn", "c0": "cn"},
        {"h_in": "h_out", "c_in": "c_out"},
        {"cache_in": "cache_out", "conv_cache": "new_conv_cache", "cache_len": "cache_next_len"},
    ],
)
def test_names_pair_state(pairs):
    assert paired_by_name({"input", *pairs}, {"output", *pairs.values()}) == pairs


@pytest.mark.parametrize(
    "names", ["input output", "image_in image_out", "hidden_states output_hidden_states", "C C_out", "mask new_mask"]
)
def test_what_merely_passes_through_is_no_state(tmp_path, names):
    assert find_state(write(tmp_path / "m.onnx", SUMS.format(*names.split()))) is None


def test_an_operators_own_test_is_no_streaming_model(tmp_path):
    text = SUMS.format("past_state", "present_state")
    assert find_state(write(tmp_path / "model.onnx", text))
    assert not find_state(write(tmp_path / "operator.onnx", text.replace("[4] w = {1, 2, 3, 4}", " w = {1}")))


def test_a_recurrent_layers_state_is_found_whatever_its_names(tmp_path):
    text = """g (float[1,1,1] x, float[1,1] p, float[1,1,1] other) => (float[1,1,1,1] y, float[1,1] q)
        <float[1,3,1] w = {1, 2, 3}, int64[1] axes = {0}> { a = Unsqueeze(p, axes) \n s = Add(x, other)
        y, b = GRU <hidden_size = 1> (s, w, w, "", "", a) \n q = Squeeze(b, axes) }"""
    assert [(each.input, each.output) for each in find_state(write(tmp_path / "m.onnx", text)).carried] == [("p", "q")]


@pytest.mark.parametrize(("make", "side"), [(genai_decoder, "right"), (optimum_decoder, "left")])
def test_steps_after_a_padded_prompt_give_the_logits_of_one_call(tmp_path, make, side):
    stateful = find_state(make(tmp_path))
    assert (stateful.context, stateful.vocabulary, stateful.padding) == (1024, 128, side)
    assert stateful.shares_buffer is (make is genai_decoder)
    whole, loop = Loop(stateful).step(run, TOKENS)["logits"], Loop(stateful)
    loop.step(run, *padded(stateful, [TOKENS[0, :6], TOKENS[1, :3]]))
    for places in ([6, 3], [7, 4]):
        tokens = TOKENS[[0, 1], places][:, None]
        copy(loop).step(run, tokens)  # which leaves this one as it is
        np.testing.assert_allclose(loop.step(run, tokens)["logits"][:, 0], whole[[0, 1], places], atol=1e-4)


@pytest.mark.parametrize("name", ["decoder_with_past_model", "decoder_model_merged"])
def test_the_first_call_makes_the_cross_attention_cache_for_all_later_ones(tmp_path, name):
    paths = {each: write(tmp_path / f"{each}.onnx", text) for each, text in EXPORT.items()}
    assert find_state(paths["decoder_model"]) is None
    loop = Loop(find_state(paths[name]), {"encoder_hidden_states": np.full((1, 5, 1), 1000, np.float32)})
    for tokens in np.split(TOKENS, [6, 7, 8], axis=1):
        logits = loop.step(run, tokens)["logits"]
    assert logits[:, -1, 0].tolist() == (TOKENS.sum(axis=1) + 5000).tolist()
    found = drawn(paths[name], tmp_path / "out")
    cache = found["later_step"]["past_decoder_key"]
    assert cache.shape == (2, 1, 5, 1) and cache.any() and set(cache.flat) <= {0, 1}  # tokens, and no drawn floats
    if name.endswith("merged"):
        assert [each["use_cache_branch"].item() for each in found.values()] == [False, True, False]


def test_only_a_file_that_makes_the_cache_takes_the_first_call(tmp_path):
    later = write(tmp_path / "decoder_with_past_model.onnx", EXPORT["decoder_with_past_model"])
    first = write(tmp_path / "decoder_model.onnx", SUMS.format("a", "b"))
    assert find_state(later).first == later
    assert first in [path for parcel in pack([Case("suite", "later", later)]) for path, _ in parcel]


def test_a_decoders_draws_follow_the_prompts_length_and_stay_within_its_limits(tmp_path):
    model, out = genai_decoder(tmp_path / "m"), tmp_path / "out"
    found = drawn(model, out, dims={"sequence_length": 12})
    sizes = {name: (*each["input_ids"].shape, each["past_key_values.0.key"].shape[2]) for name, each in found.items()}
    assert sizes == {"seed_0": (1, 12, 0), "later_step": (2, 1, 12), "all_at_once": (1, 40, 0)}
    for dims in ({"sequence_length": 1025}, {"past_sequence_length": 10**12}):
        with pytest.raises(CaseError, match="tokens are past its context of 1024"):
            drawn(model, out, dims=dims)
    with pytest.raises(CaseError, match="of memory is free"):
        drawn(model, out, free_bytes=1000)


def test_a_streams_draws_have_no_state_and_then_a_real_one(tmp_path):
    found = drawn(streaming_lstm(tmp_path / "m"), tmp_path / "out")
    assert not found["seed_0"]["h0"].any() and 0 < abs(found["seed_2"]["h0"]).max() < 1


def test_a_list_names_the_state_or_switches_it_off(tmp_path):
    model = write(tmp_path / "m.onnx", SUMS.format("r1i", "r1o"))

    def state(value):
        return listed(tmp_path, {"model_name": "n", "model_path": str(model), "state": value})[0].state

    stateful = find_state(model, state({"r1i": "r1o"}))
    loop, given = Loop(stateful), list(chunks(Drawer.of(model, Choices()), stateful, 3, batch=3))
    for chunk in given:
        loop.step(run, chunk)
    np.testing.assert_allclose(loop.state["r1i"][0], sum(chunk["x"] for chunk in given), atol=1e-6)
    assert find_state(streaming_lstm(tmp_path / "lstm"), state(False)) is None
    for pair, message in [({"r1": "r1o"}, "Did you mean 'r1i'"), ({"r1i": "r"}, "output 'r'"), ({"r1i": "y"}, "fits")]:
        with pytest.raises(CaseError, match=message):
            find_state(model, state(pair))
    with pytest.raises(UserError, match="state: expected an object"):
        state(["r1i"])


@pytest.mark.parametrize("text", ['{"model": ', "[]", json.dumps({"model": {"context_length": "long"}})])
def test_a_broken_genai_config_is_named(tmp_path, text):
    model = genai_decoder(tmp_path)
    (tmp_path / "genai_config.json").write_text(text)
    with pytest.raises(CaseError, match=r"genai_config\.json: cannot be read: .* Mend it"):
        find_state(model)

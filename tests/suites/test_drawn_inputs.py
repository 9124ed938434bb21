"""Models with no test data, through the command."""

import json
import shlex
import shutil
import zipfile

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support import models
from tests.support.faults import plant
from tests.support.networks import DECODER, with_weights

WRONG_BELOW = """
    class Session(Base):
        def __init__(self, path, settings, **options):
            self.optimised = settings.graph_optimization_level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            super().__init__(path, settings, **options)

        def run(self, names, inputs):
            wrong = self.optimised and not self.is_probe and inputs["x"].max() < 0
            return [y + np.float32(wrong) for y in super().run(names, inputs)]
"""


def test_a_decoder_passes_says_what_was_drawn_and_fails_once_its_table_is_wiped_after_recording(cli, suite):
    models.write_case(
        suite, model := with_weights(DECODER.replace(", float[] present", ""), words=(500, 8), places=(64, 8))
    )
    done = cli.validate(suite, "--deep")
    drawn = done.result("suite")["drawn"]
    assert done.code == 0 and drawn["notes"] == [] and "indices into 500 rows" in done.out
    assert [drawn["data_sets"][name]["past_key"][:19] for name in ("seed_0", "seed_1")] == [
        "float32[1, 1, 0, 8]",
        "float32[1, 1, 8, 8]",
    ]
    assert "indices into 500 rows" in (cli.folder / "report.html").read_text()

    assert cli("record", suite).out.count("Recorded") == 2 and cli.validate(suite).code == 0
    assert "500 rows" in json.loads((suite / "test_data_set_0/recorded.json").read_text())["drawn"]["input_ids"]
    words = model.graph.initializer[-2]
    words.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(words) * (np.arange(500) < 2)[:, None], "words"))
    onnx.save(model, suite / "model.onnx")
    assert cli.validate(suite).statuses == {"suite": "mismatch"}


def test_a_draw_that_the_reference_cannot_answer_is_replaced_and_noted(cli, suite):
    models.write_case(suite / "nan", "g (float[1,9] x) => (float[1,9] y) { a = Add(x, x) \n y = Log(a) }")
    models.write_case(suite / "always", "g (float[1,9] x) => (float[1,9] y) { z = Sub(x, x) \n y = Div(z, z) }")
    done = cli.validate(suite)
    assert (
        done.code == 4 and "drawn: nan: seed_1 was drawn again, since the first draw gave NaN or infinity" in done.out
    )
    assert [len(done.result(case)["drawn"]["data_sets"]) for case in ("nan", "always")] == [3, 1]


def test_an_output_that_always_holds_an_infinity_costs_no_draw(cli, suite):
    text = "g (float[1,9] x) => (float[1,9] y, float[1,9] m) { y = Neg(x) \n z = Sub(x, x) \n m = Log(z) }"
    assert len(cli.validate(models.write_case(suite, text)).result("suite")["drawn"]["data_sets"]) == 3


def test_a_draw_on_which_only_the_runtime_gives_nan_is_kept(cli, suite, tmp_path):
    fault = """
        class Session(Base):
            def run(self, names, inputs):
                wrong = not self.is_probe and inputs["x"].min() < 0
                return [y * np.float32("nan" if wrong else 1) for y in super().run(names, inputs)]
    """
    models.write_case(suite, "g (float[1,9] x) => (float[1,9] y) { y = Tanh(x) }")
    env = plant(tmp_path / "fault", fault)
    assert "the independent answer differs" in cli.validate(suite, env=env).result("suite")["message"]


def test_a_recording_has_signed_values(cli, suite):
    models.write_case(suite, text := "g (float[1,9] x) => (float[1,9] y) { y = Relu(x) }")
    assert cli("record", suite).code == 0
    assert cli.validate(models.write_case(suite, text.replace("Relu", "Abs"))).statuses == {"suite": "mismatch"}


def test_a_model_that_no_draw_suits_shows_the_draw_and_how_to_set_it(cli, suite):
    text = "g (float[1,n] x) => (float[] y) <int64[2] s = {5, 7}> { y = Reshape(x, s) }"
    message = cli.validate(models.write_case(suite, text)).result("suite")["message"]
    assert "every draw" in message and "x: float32[1, 32]" in message and "--dim" in message
    assert cli.validate(suite, "--dim", "n=35").code == 0
    assert cli.validate(suite, "--dim", "n=-1").code == 2


def test_dim_is_rerun_is_not_resumed_over_and_starts_a_series_only_if_it_changes_the_shapes(cli, suite):
    models.write_case(suite, "g (float[1,n] x) => (float[1,n] y) { y = Neg(x) }")

    def compared(*flags):
        done = cli("run", suite, "-e", "cpu", "-t", 3, "--resume", *flags)
        assert "reused" not in done.out
        return done, cli("compare", cli.home / "base", cli.folder).out

    cli("run", suite, "-e", "cpu", "-t", 3)
    shutil.copytree(cli.folder, cli.home / "base")
    done, text = compared("--dim", "n=2")
    assert done.result("suite")["timing"]["input_shapes"] == {"x": [1, 2]} and "{'x': [1, 32]}, then" in text


def test_a_failing_draw_is_kept_as_a_data_set_and_drawn_again_by_reproduce_and_bundle(cli, suite, tmp_path):
    models.write_case(suite, "g (float[1,n] x) => (float[1,n] y) { y = Neg(x) }")
    env = plant(tmp_path / "fault", WRONG_BELOW)
    result = cli.validate(suite, "--dim", "n=2", env=env).result("suite")
    assert result["message"].startswith("seed_2") and cli(program=shlex.split(result["reproduce"]), env=env).code == 1
    assert cli("bundle", cli.folder, "-o", "b.zip").code == 0
    with zipfile.ZipFile(cli.home / "b.zip") as bundle:
        assert np.load(bundle.open("b/arrays/0.npy")).shape == (1, 2)
    zipfile.ZipFile(cli.folder / result["evidence"] / "failing_draw.zip").extractall(suite)
    again = cli.validate(suite, env=env).result("suite")
    assert (again["reference"], again["message"][:15]) == ("stored", "test_data_set_0")
    assert cli.validate(suite).code == 0 and not list(cli.folder.glob("failures/*"))


def test_record_opens_no_session_for_each_sample(cli, suite, tmp_path):
    counting = """
        class Session(Base):
            def __init__(self, path, settings, **options):
                print(path, file=open(os.environ["COUNT"], "a"), flush=True)
                super().__init__(path, settings, **options)
    """
    models.write_case(suite, models.DOUBLE, *(([models.X + n], []) for n in range(12)))
    done = cli("record", suite, env=plant(tmp_path / "count", counting) | {"COUNT": tmp_path / "sessions"})
    sessions = (tmp_path / "sessions").read_text().count("model.onnx")
    assert (done.out.count("Recorded"), sessions) == (12, 3)  # two of them hold it against the independent answer
    assert len(cli.validate(suite).result("suite")["outputs"]) == 12

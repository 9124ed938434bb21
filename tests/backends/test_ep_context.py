"""The round trip through an EPContext model."""

import sys

import pytest

from tests.support import models
from tests.support.faults import plant
from tests.support.models import X, write_case

TARGET = "CompilingExecutionProvider"
# No provider that installs everywhere can load what it has compiled, so the CPU's stands in, and writes a copy.
COMPILES = """
    import onnx
    from types import SimpleNamespace as Part

    class Session(Base):
        def __init__(self, path, settings, providers, **options):
            self.names = [name for name, _ in providers]
            super().__init__(path, settings, providers=["CPUExecutionProvider"], **options)
            try:
                written = settings.get_session_config_entry("ep.context_file_path")
            except RuntimeError:
                written = None
            if written and "/plain/" not in path:
                model = onnx.load(path)
                model.graph.node[0].op_type = "Mul" if "/miscompiled/" in path else model.graph.node[0].op_type
                model.doc_string = str(os.getpid())
                open(written, "wb").write(model.SerializeToString())
            if path.endswith("_ctx.onnx") and onnx.load(path).doc_string == str(os.getpid()):
                raise RuntimeError("it was loaded by the process that compiled it")
        def get_providers(self):
            return self.names
        def get_provider_graph_assignment_info(self):
            parts = super().get_provider_graph_assignment_info()
            return [Part(ep_name=self.names[0], get_nodes=part.get_nodes) for part in parts]
    onnxruntime.get_available_providers = lambda: ["CompilingExecutionProvider", "CPUExecutionProvider"]
"""


def test_a_compiled_model_is_checked_in_another_process_and_both_starts_are_reported(cli, suite, tmp_path):
    for name in ("sound", "miscompiled", "plain"):
        models.good(suite / name)
    done = cli.validate(suite, "--ep-context", "on", targets=TARGET, env=plant(tmp_path / "fault", COMPILES))
    assert done.statuses == {"sound": "pass", "miscompiled": "mismatch", "plain": "error"}, done.text
    trip = done.result("sound")["ep_context"]
    assert min(trip.values()) > 0 and "from EPContext" in done.out
    assert done.result("miscompiled")["message"].startswith("from its EPContext model, ")
    assert "was not compiled to an EPContext model" in done.result("plain")["message"]
    assert "--ep-context on" in done.result("miscompiled")["reproduce"]


def test_the_check_is_refused_where_nothing_compiles(cli, suite):
    done = cli.validate(models.good(suite), "--ep-context", "on")
    assert done.code == 3 and "needs a provider that compiles" in done.err


@pytest.mark.network
@pytest.mark.slow
def test_a_real_provider_that_cannot_load_what_it_compiled_fails(cli, suite, python_with):
    if sys.version_info >= (3, 14):
        pytest.skip("onnxruntime-openvino has no wheel for this Python")
    python = python_with("openvino-1.24.1", "onnxruntime-openvino==1.24.1", "onnx")
    scale = "g (float[1,4] x) => (float[1,4] y) <float[4] w = {1, 2, 3, 4}> { y = Mul(x, w) }"
    write_case(suite, scale, ([X], [X * X]))
    done = cli.validate(suite, "--python", python, "--ep-context", "on", targets="OpenVINOExecutionProvider")
    assert done.statuses == {"suite": "error"}, done.text
    assert done.result("suite")["message"].startswith("from its EPContext model, failed while loading")

"""The GPU that CI lacks: a driver in C, and CUDA and TensorRT providers that compute on the real CPU provider.

The TensorRT provider keeps the real one's habits: it names an engine without regard to the weights, loads any that it
finds, and reads and rewrites the timing cache at each build.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.faults import plant

_PROVIDERS = """
    import json, pathlib, shutil
    from types import SimpleNamespace

    FAULT = os.environ.get("FAKE_FAULT", "")
    NAMES = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]
    onnxruntime.get_available_providers = lambda: NAMES
    onnxruntime.preload_dlls = lambda: None

    class Session(Base):
        def __init__(self, path, settings, providers, **_):
            self.names, options = [name for name, _ in providers], providers[0][1]
            self.tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" and options.get("use_tf32") != "0"
            probe, built, source = path.endswith("probe.onnx"), False, path
            if self.names[0] == NAMES[0] and not probe:
                if FAULT == "split" and "trt_profile_min_shapes" in options:
                    raise RuntimeError("Following input(s) has no associated shape profiles provided: inner")
                source = pathlib.Path(options["trt_engine_cache_path"], os.path.basename(path) + ".engine")
                if built := not source.exists():
                    if "trt_timing_cache_path" in options:
                        timing = pathlib.Path(options["trt_timing_cache_path"], NAMES[0] + "_cache_sm86.timing")
                        before = timing.read_text() if timing.exists() else ""
                        if before and FAULT == "refuse-cache":
                            raise RuntimeError("TensorRT EP could not create timing cache: " + str(timing))
                        time.sleep(0.2)
                        timing.write_text(before + "entry;")
                    source.parent.mkdir(exist_ok=True)
                    shutil.copy(path, source)
                elif source.read_bytes() == b"damaged":
                    raise RuntimeError("TensorRT EP could not deserialize engine from cache")
            if self.names[0] != NAMES[2] and not probe:
                with open(os.environ["FAKE_LOG"], "a") as log:
                    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
                    print(json.dumps({"model": path, "options": options, "built": built, "gpu": gpu}), file=log)
            if source != path:
                folder = os.path.dirname(path)
                settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
            super().__init__(path if source == path else source.read_bytes(), settings, providers=NAMES[2:])
            self.is_probe = probe

        def get_providers(self):
            return self.names

        def run(self, names, inputs):
            if self.is_probe and self.tf32 and self.names[0] != NAMES[2]:
                inputs = {name: value.astype(np.float16).astype(np.float32) for name, value in inputs.items()}
            if FAULT == "coarse-tf32" and self.tf32 and self.names[0] != NAMES[2] and not self.is_probe:
                return [output * np.float32(1.025) for output in super().run(names, inputs)]
            return super().run(names, inputs)

        def get_provider_graph_assignment_info(self):
            nodes = [node for part in super().get_provider_graph_assignment_info() for node in part.get_nodes()]
            own = 1 if FAULT == "one-node" else len(nodes)
            parts = ((self.names[0], nodes[:own]), (self.names[min(1, len(self.names) - 1)], nodes[own:]))
            return [SimpleNamespace(ep_name=name, get_nodes=lambda part=part: part) for name, part in parts]
"""


class FakeGpu:
    def __init__(self, folder):
        if not shutil.which("cc"):
            pytest.skip("no C compiler for the fake CUDA driver")
        self.folder, self._log = folder, folder / "sessions"
        self.env = plant(folder, _PROVIDERS)
        source = Path(__file__).with_name("fake_libcuda.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)
        self.env |= {"LD_LIBRARY_PATH": folder, "FAKE_GPU": "NVIDIA A10", "FAKE_LOG": self._log}

    def sessions(self):
        """Those that were opened on the GPU since this was last asked."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        self._log.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

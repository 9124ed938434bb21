"""The GPU that CI lacks: a driver in C, and CUDA and TensorRT providers that compute on the real CPU provider.

`fake_tensorrt_provider.py` has the TensorRT provider's habits.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.faults import plant

_PROVIDERS = """
    import ctypes, json
    from types import SimpleNamespace

    FAULT = os.environ.get("FAKE_FAULT", "")
    TENSORRT = os.environ.get("FAKE_PROVIDER", "TensorrtExecutionProvider")
    NAMES = [TENSORRT, "CUDAExecutionProvider", "CPUExecutionProvider"]
    onnxruntime.get_available_providers = lambda: NAMES
    onnxruntime.preload_dlls = lambda: None
    HOST = onnxruntime.OrtDevice.make("cpu", 0)
    onnxruntime.OrtDevice.make = lambda *_: HOST  # its memory is the host's
    from_numpy = onnxruntime.OrtValue.ortvalue_from_numpy
    onnxruntime.OrtValue.ortvalue_from_numpy = lambda array, *_: from_numpy(array.copy())

    class Session(Base):
        def __init__(self, path, settings, providers, **_):
            self.names, options = [name for name, _ in providers], providers[0][1]
            self.tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" and options.get("use_tf32") != "0"
            probe, self.trt = path.endswith("probe.onnx"), None
            if self.names[0] == NAMES[0]:
                from fake_tensorrt_provider import Provider, Rtx

                ctypes.CDLL(os.path.join(os.path.dirname(os.environ["FAKE_LOG"]), "tensorrt/libnvinfer.so.10"))
                self.trt = (Rtx if "RTX" in NAMES[0] else Provider)(path, options, self.tf32)
            self.record = {"model": path, "options": options, "gpu": os.environ.get("CUDA_VISIBLE_DEVICES", "0")}
            if self.names[0] != NAMES[2] and not probe:
                self.log(built=bool(self.trt and self.trt.builds))
            if loaded := self.trt and self.trt.loaded:
                folder = os.path.dirname(path)
                settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
            super().__init__(loaded or path, settings, providers=NAMES[2:])
            self.is_probe = probe

        def log(self, **more):
            with open(os.environ["FAKE_LOG"], "a") as log:
                print(json.dumps(self.record | more), file=log)

        def get_providers(self):
            return self.names

        def run(self, names, inputs):
            if self.trt:
                before = self.trt.builds
                self.trt.before_running(inputs)
                if self.trt.builds > before:
                    self.log(built=True)
                if self.trt.fp16 and FAULT != "fp32-is-faster":  # it keeps FP32's precision, but not its range
                    inputs = {name: value * (abs(value) > 2**-25) for name, value in inputs.items()}
            if self.is_probe and self.tf32 and self.names[0] != NAMES[2] and FAULT != "fp32-is-faster":
                inputs = {name: (value.view(np.int32) & -8192).view(np.float32) for name, value in inputs.items()}
            if FAULT == "coarse-tf32" and self.tf32 and self.names[0] != NAMES[2] and not self.is_probe:
                return [output * np.float32(1.025) for output in super().run(names, inputs)]
            return super().run(names, inputs)

        def get_provider_graph_assignment_info(self):
            nodes = [node for part in super().get_provider_graph_assignment_info() for node in part.get_nodes()]
            lacked = [node for node in nodes if self.trt and node.op_type == "Det"]
            nodes = [node for node in nodes if node not in lacked]
            own = 1 if FAULT == "one-node" else len(nodes)
            second = self.names[min(1, len(self.names) - 1)]
            parts = ((self.names[0], nodes[:own]), (second, nodes[own:]), (NAMES[2], lacked))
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
        (folder / "tensorrt").mkdir(exist_ok=True)  # off the search path, so that TensorRT is no default target
        shutil.copy(folder / "libcuda.so.1", folder / "tensorrt/libnvinfer.so.10")
        shutil.copy(source.with_name("fake_tensorrt_provider.py"), folder)
        self.env |= {"LD_LIBRARY_PATH": folder, "FAKE_GPU": "NVIDIA A10", "FAKE_LOG": self._log}

    def sessions(self):
        """Those that were opened on the GPU since this was last asked."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        self._log.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

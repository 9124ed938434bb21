"""Find out what this interpreter has, and whether a target works in it."""

import platform
from pathlib import Path

import numpy as np
import onnx

from modeltests.backends import build, nvidia_libraries
from modeltests.backends.session import ProviderLost, SessionRequest, load_runtime, open_session
from modeltests.runner.tasks import Facts, Survey, Trial, Try
from modeltests.runner.worker.progress import Progress

_SIZE = 256  # large enough that cuBLAS picks a tensor-core kernel
_TF32_ERROR = 2e-5  # relative: FP32 stays near 1e-7 on this product, and TF32 near 3e-4


def survey(task: Survey, progress: Progress) -> Facts:
    import onnxruntime

    gpu, gpu_problem = None, ""
    if task.ask_gpu:
        progress("asking the NVIDIA driver for a GPU")
        try:
            gpu = nvidia_libraries.cuda_device()
        except OSError as error:
            gpu_problem = str(error)
    return Facts(
        onnxruntime=onnxruntime.__version__,
        build=build.installed_build(),
        location=str(Path(onnxruntime.__file__).parent),
        packages=build.installed_packages(),
        python=platform.python_version(),
        numpy=np.__version__,
        onnx=onnx.__version__,
        gpu=gpu,
        gpu_problem=gpu_problem,
        has_tensorrt=task.ask_gpu and nvidia_libraries.tensorrt_installed(),
    )


def try_target(task: Try, progress: Progress) -> Trial:
    """One matrix product shows that the target runs, and its error shows whether TF32 is really on."""
    left, right = np.random.RandomState(0).standard_normal((2, _SIZE, _SIZE)).astype(np.float32)
    model = Path("probe.onnx").absolute()
    model.write_bytes(_product_model().SerializeToString())
    progress("loading the provider")
    load_runtime(task.target)
    session = open_session(SessionRequest(model, task.target, model.parent, task.options), trace=True)
    progress("running a small model")
    (product,) = session.run({"left": left, "right": right})
    if task.target.uses_cuda and not session.placement().get(task.target.provider):
        raise ProviderLost(f"{task.target.provider} loaded, but did not take a plain MatMul")
    exact = left.astype(np.float64) @ right.astype(np.float64)
    error = np.linalg.norm(product - exact) / np.linalg.norm(exact)
    return Trial(task.target.uses_cuda and bool(error > _TF32_ERROR), nvidia_libraries.loaded_versions())


def _product_model() -> onnx.ModelProto:
    helper = onnx.helper
    left, right, product = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [_SIZE, _SIZE])
        for name in ("left", "right", "product")
    )
    node = helper.make_node("MatMul", ["left", "right"], ["product"])
    graph = helper.make_graph([node], "probe", [left, right], [product])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

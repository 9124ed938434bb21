"""Find out what this interpreter has, and whether a target works in it."""

import platform
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from modeltests.backends import build
from modeltests.backends.cuda import driver
from modeltests.backends.plugins.records import Loaded
from modeltests.backends.registry import PROVIDERS, load_backend, provider_of
from modeltests.backends.session import ProviderLost, SessionRequest
from modeltests.backends.targets import CPU
from modeltests.results.records import CustomOps
from modeltests.worker.tasks import Facts, FindPlugins, LoadCustomOps, LoadPlugin, Progress, Survey, Trial, Try

_SIZE = 16
_GPU_SIZE = 1024  # large enough that a tensor-core kernel is the fastest, and so is picked if it is allowed
_TF32_ERROR = 2e-5  # relative: FP32 stays below 1e-6 on this product, and TF32 near 3e-4


def survey(task: Survey, progress: Progress) -> Facts:
    """Describe this interpreter's runtime, and the GPUs if the task asks."""
    import onnxruntime

    gpus, gpu_problem = [], ""
    if task.ask_gpu:
        progress("asking the NVIDIA driver for a GPU")
        try:
            gpus = [driver.describe_gpu()]
            gpus += map(driver.describe_gpu, range(1, driver.gpu_count()))
        except OSError as error:
            gpu_problem = str(error)
    return Facts(
        onnxruntime=onnxruntime.__version__,
        build=build.installed_build(task.memo),
        location=str(Path(onnxruntime.__file__).parent),
        packages=build.installed_packages(),
        python=platform.python_version(),
        numpy=np.__version__,
        onnx=onnx.__version__,
        gpus=gpus,
        gpu_problem=gpu_problem,
        installed=[name for name, provider in PROVIDERS.items() if task.ask_gpu and provider.is_installed()],
        image=build.image_record(),
        library_problems={name: provider.library_problems() for name, provider in PROVIDERS.items() if task.ask_gpu},
        providers=onnxruntime.get_available_providers(),
    )


def find_plugins(task: FindPlugins, progress: Progress) -> list[str]:
    """Name the plugins that are installed."""
    from modeltests.backends.plugins import loading  # loads ONNX Runtime

    return loading.installed()


def load_plugin(task: LoadPlugin, progress: Progress) -> Loaded:
    """Register a plugin, and describe it."""
    from modeltests.backends.plugins import loading

    progress("loading it")
    return loading.load(task.source)


def load_custom_ops(task: LoadCustomOps, progress: Progress) -> CustomOps:
    """Register custom operators, and describe them."""
    from modeltests.backends.ort import custom_ops

    progress("loading it")
    return custom_ops.describe(task.given)


def try_target(task: Try, progress: Progress) -> Trial:
    """Run one matrix product. That shows that the target works, and its error shows whether TF32 is on."""
    target, provider = task.target, provider_of(task.target)
    size = _GPU_SIZE if provider.has_tf32 else _SIZE
    left, right = np.random.RandomState(0).standard_normal((2, size, size)).astype(np.float32)
    model = Path("probe.onnx").absolute()
    model.write_bytes(_product_model(size).SerializeToString())
    progress("loading the provider")
    request = SessionRequest(model, replace(target, fp16=False), model.parent, task.options, allow_tf32=task.allow_tf32)
    request, context = replace(request, plugin=task.plugin), model.with_name("probe_ctx.onnx")
    first = replace(request, context_file=context) if task.ask_for_context else request
    session = load_backend(target, task.plugin).open_session(first, trace=True)
    progress("running a small model")
    (product,) = session.run({"left": left, "right": right})
    took_it = target.provider == CPU or bool(session.placement().counts.get(target.provider))
    if provider.uses_gpu and not took_it:
        raise ProviderLost(f"{target.provider} loaded, but did not take a plain MatMul")
    if target.fp16 and took_it and not provider.uses_gpu:  # each of NVIDIA's has FP16
        _require_fp16(replace(request, target=target), progress)
    if target.fp16:
        provider.prove_fp16(replace(request, target=target), load_backend(target).open_session)
    exact = left.astype(np.float64) @ right.astype(np.float64)
    error = np.linalg.norm(product - exact) / np.linalg.norm(exact)
    return Trial(
        provider.has_tf32 and bool(error > _TF32_ERROR), *provider.describe(request), took_it, context.exists()
    )


def _require_fp16(request: SessionRequest, progress: Progress) -> None:
    """Raise an error unless the provider runs the same product in FP16."""
    progress("running a small model in FP16")
    request.model.write_bytes(_product_model(_SIZE, onnx.TensorProto.FLOAT16).SerializeToString())
    session = load_backend(request.target).open_session(request, trace=True)
    session.run(dict.fromkeys(("left", "right"), np.eye(_SIZE, dtype=np.float16)))
    if session.placement().nodes.get(CPU, {}).get("MatMul"):
        raise ProviderLost(f"{request.target.provider} leaves a MatMul in FP16 to the CPU")


def _product_model(size: int, element: int = onnx.TensorProto.FLOAT) -> onnx.ModelProto:
    helper = onnx.helper
    left, right, product = (
        helper.make_tensor_value_info(name, element, [size, size]) for name in ("left", "right", "product")
    )
    node = helper.make_node("MatMul", ["left", "right"], ["product"])
    graph = helper.make_graph([node], "probe", [left, right], [product])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

"""Import TensorRT's Python package."""

import functools
import importlib
from typing import Any

from modeltests.backends.cuda.libraries import tensorrt_module_name
from modeltests.backends.session import ProviderLost


@functools.cache
def tensorrt() -> Any:
    """Import the package, or raise ProviderLost."""
    if not (name := tensorrt_module_name()):
        raise ProviderLost("the Python package 'tensorrt' is not installed")
    return importlib.import_module(name)


@functools.cache
def logger() -> Any:
    """Return the process's one logger, as TensorRT requires. It prints to the worker's log."""
    trt = tensorrt()
    made = trt.Logger(trt.Logger.WARNING)
    if hasattr(trt, "init_libnvinfer_plugins"):
        trt.init_libnvinfer_plugins(made, "")
    return made

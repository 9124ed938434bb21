"""The names that ONNX Runtime's tests gave to providers and to models."""

import re

# By our targets' names, in the order of the old CSV columns.
LABELS = {
    "cpu": "ORT-CPUFp32",
    "cuda": "ORT-CUDAFp32",
    "tensorrt": "ORT-TRTFp32",
    "trt-native": "TRTFp32",
    "cuda-fp16": "ORT-CUDAFp16",
    "tensorrt-fp16": "ORT-TRTFp16",
    "trt-native-fp16": "TRTFp16",
}
ACL, ACL_LABEL = "ACLExecutionProvider", "ORT-ACLFp32"
GTEST_CLASS, GTEST_METHOD = "ModelTests/ModelTest", "Run"
_AS_GTEST = str.maketrans("/\\ ", "___", ".:()-")


def label(target: str) -> str:
    """Return the old harness's name for a target, such as ORT-CUDAFp16."""
    return ACL_LABEL if target == ACL else LABELS.get(target, target)


def model_path(folder: str, case: str) -> str:
    """Return the path that the C++ tests had for a model. They found them all under ../models."""
    return f"../models/{case}" if folder == "models" else f"../models/{folder}/{case}"


def gtest_name(target: str, path: str) -> str:
    """Return the name that the C++ tests gave to a model on a target."""
    provider = target.removesuffix("ExecutionProvider").lower()
    return f"{provider}_{path}".translate(_AS_GTEST)


def split_gtest_name(pattern: str) -> tuple[str, str] | None:
    """Split a glob over gtest names into one for the provider and one for the rest. None for any other glob."""
    found = re.fullmatch(rf"(?:\*|{GTEST_CLASS})?(?:\.?{GTEST_METHOD})?/?([^_/]*)(__models.*)", pattern, re.IGNORECASE)
    return (found[1] or "*", found[2]) if found else None

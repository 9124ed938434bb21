import importlib.util
import mmap
from pathlib import Path

import pytest

from modeltests.backends.options import check_options, options_for, parse_option
from modeltests.backends.registry import PROVIDERS, TARGETS
from modeltests.backends.targets import CUDA, TENSORRT
from modeltests.common.errors import UserError
from modeltests.runner.plan import check_suite_options
from modeltests.suites.case import Case
from modeltests.suites.suite import Suite


def test_both_spellings_give_the_providers_own_form():
    texts = ["tensorrt*:trt_sparsity_enable|1 trt_profile_min_shapes|a:0:1X2", "tensorrt:trt_engine_cache_prefix=a|b c"]
    options = [option for text in [*texts, "cuda:use_tf32=False"] for option in parse_option(text)]
    assert options_for(TARGETS["cuda"], options) == {"use_tf32": "0"}
    assert options_for(TARGETS["tensorrt"], options) == {
        "trt_sparsity_enable": "True",
        "trt_profile_min_shapes": "a:0:1x2",
        "trt_engine_cache_prefix": "a|b c",
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("use_tf32=0", "TARGET:KEY=VALUE"),
        ("cdua:use_tf32=0", "Did you mean 'cuda'"),
        ("cuda:use_tf23=0", "Did you mean 'use_tf32'"),
        ("cuda:use_tf32=maybe", "true or false"),
        ("cuda:+use_tf32=maybe", "true or false"),
        ("cuda:use_tf32|0 use_tf32|1", "given twice"),
        ("cuda:cudnn_conv_algo_search=fast", "EXHAUSTIVE"),
        ("cuda:user_compute_stream=1", "another process"),
        ("tensorrt:trt_op_types_to_exclude=Conv trt_fp16_enable=1", "two options"),
        ("cpu:use_tf32=0", "takes no options"),
        ("tensorrt:trt_max_workspace_size=4GB", "whole number"),
        ("tensorrt:trt_builder_optimization_level=6", "0 to 5"),
        ("tensorrt:trt_engine_cache_prefix=", "empty"),
        ("tensorrt:trt_profile_min_shapes=x:1xN", "NAME:1x3"),
        ("tensorrt-fp16:trt_fp16_enable=False", "FP16's tolerances"),
        ("trt-native:+trt_min_subgraph_size=1", "has no option"),
    ],
)
def test_a_bad_option_is_refused(text, words):
    with pytest.raises(UserError, match=words):
        check_options(parse_option(text))


def test_a_path_that_could_serve_a_stale_engine_is_not_passed_on(caplog):
    check_options(options := parse_option("tensorrt:trt_engine_cache_path=/engines"))
    assert options_for(TARGETS["tensorrt"], options) == {} and "--keep-engines" in caplog.text


@pytest.mark.parametrize(("provider", "library"), [(CUDA, "cuda"), (TENSORRT, "tensorrt")])
def test_every_key_is_in_the_real_binary(provider, library):
    path = Path(importlib.util.find_spec("onnxruntime").origin).parent / f"capi/libonnxruntime_providers_{library}.so"
    if not path.exists():
        pytest.skip("onnxruntime-gpu is not installed")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
        assert [key for key in PROVIDERS[provider].option_readers if binary.find(key.encode() + b"\0") < 0] == []


@pytest.mark.parametrize(
    "text",
    [
        "tensorrt:trt_extra_plugin_lib_paths=plugin",
        "tensorrt:trt_engine_decryption_lib_path=key",
        "QNNExecutionProvider:backend_path=htp",
        "cuda:+newer=/opt/libnew.so.1",
    ],
)
def test_a_list_cannot_name_a_library_and_the_command_line_can(text):
    check_options(parse_option(text))
    case = Case("list", "net", Path("net.onnx"), options=((text, "list.json:"),))
    with pytest.raises(UserError, match=r"list\.json.*cannot name a library"):
        check_suite_options([Suite("list.json", [case])])


def test_a_relative_path_is_made_absolute():
    (value,) = options_for(TARGETS["tensorrt"], parse_option("tensorrt:trt_extra_plugin_lib_paths=p.so")).values()
    assert value == str(Path.cwd() / "p.so")

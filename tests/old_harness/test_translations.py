import json
from datetime import date

import pytest

from modeltests.common.errors import UserError
from modeltests.old_harness import builders, command_lines, names
from modeltests.rules.decide import Policy
from modeltests.rules.selectors import Scope


def flags(line):
    return command_lines.benchmark(line).arguments[4:]


def test_every_flag_of_benchmark_py():
    line = ["-r", "both", "-e", "ORT-CUDAFp32", "TRTFp16", "-i", "random", "-t", "7", "-g", "basic", "-b", "True", "-z"]
    line += ["--rtol", "0", "--atol", "0.5", "--percent_mismatch", "20", "--fp16", "True", "--trtexec", "/bin/trtexec"]
    line += ["--write_test_result", "false", "--cuda_ep_options", "use_tf32=0", "--jobs", "2"]
    line += ["--trt_ep_options", "trt_fp16_enable=True,trt_profile_min_shapes=a:1x3,b:1x8"]
    assert flags(line) == [
        *("-e=ORT-CUDAFp32,TRTFp16", "--mode=both", "--runs=7", "--optimisation=basic", "--timing-mode=device"),
        *("--atol=0.5", "--rtol=0", "--option=tensorrt*:trt_fp16_enable=True"),
        *("--option=tensorrt*:trt_profile_min_shapes=a:1x3,b:1x8", "--option=cuda*:use_tf32=0", "--jobs", "2"),
    ]
    assert flags(["-b", "False", "-c", "acl"]) == ["-e=cpu,ACLExecutionProvider"]
    assert command_lines.benchmark([]).arguments[1] == "onnx-zoo-models" and flags([]) == []
    with pytest.raises(UserError, match="twice"):
        flags(["--trt_ep_options", "device_id=0,device_id=0"])


@pytest.mark.parametrize("extra", [["-a", "-a -z -g basic"], ["-a", "-g basic"], ["-a", "-z", "-a", "-gbasic"]])
def test_the_front_doors_extra_flags_and_empty_values(extra):
    line = ["-d", "x", "-m", "", "-e", "", "-b", "", *extra, "-o", "g"]
    assert command_lines.front_door(line) == ["--optimisation=basic", "-d", "x", "-o", "g"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-p Dockerfile.tensorrt-perf -b main -i x", "-p Dockerfile.tensorrt-perf -b main -i x"),
        (
            "-o a/Dockerfile.tensorrt -p b/Dockerfile.tensorrt-perf -t 10.9.0.34",
            "-p Dockerfile.tensorrt-perf --tensorrt=10.9.0.34",
        ),
        (
            "-o Dockerfile.tensorrt -t 24.10 -c 75",
            "-p Dockerfile.tensorrt-perf --base-image=nvcr.io/nvidia/tensorrt:24.10-py3 -c 75",
        ),
    ],
)
def test_the_shell_builders_of_each_year(old, new):
    assert builders.shell_builder(old.split()) == new.split()


def test_the_python_builder():
    line = "-r ort -i x -b rel -t 10.9_cuda12.8_cudnn9 -a 86 -o abc1234 --use_tensorrt_oss_parser"
    assert builders.python_builder(line.split()).arguments == [
        *("build-image", "--repo=ort", "--image=x", "--branch=rel", "--cuda-arch=86", "--oss-parser=abc1234"),
        *("--tensorrt=10.9", "--build-arg=CUDA_IMAGE_VERSION=12.8.1"),
    ]
    with pytest.raises(UserError, match="--trt_bins_dir"):
        builders.python_builder(["-r", "ort", "-i", "x", "--install_bin"])


def test_gtest_names():
    path = names.model_path("zoo/opset12/SSD", "ssd-12")
    assert names.gtest_name("cuda", path) == "cuda__models_zoo_opset12_SSD_ssd12"
    assert (
        names.gtest_name("OpenVINOExecutionProvider", names.model_path("models", "a (b)/c.1"))
        == "openvino__models_a_b_c1"
    )
    assert names.split_gtest_name("ModelTests/ModelTest.Run/cuda__models_x") == ("cuda", "__models_x")
    assert names.split_gtest_name("*__models_x") == ("*", "__models_x") and not names.split_gtest_name("ssd-12")


def policy(path, text):
    path.write_text(f"// a comment\n{json.dumps(text)}")
    return Policy([path], date(2026, 1, 1))


def test_onnx_runtimes_overrides_file(tmp_path):
    old = policy(tmp_path / "o.jsonc", {"rtol_default": 0.002, "atol_overrides": {"test_dft": 0.25}})
    found = [old.decide(Scope(case, "cpu")).tolerances.of() for case in ("node/test_dft", "node/test_dft_axis")]
    assert [(each.atol, each.rtol) for each in found] == [(0.25, 0.002), (1e-5, 0.002)]


def test_onnx_runtimes_filters_file(tmp_path):
    listed = {
        "current_failing_tests": ["^test_a", "^test_b_cuda", ["opset10", "^test_c"]],
        "current_failing_tests_DNNL": ["^test_d"],
        "current_failing_tests_x86": ["^test_e"],
    }
    old = policy(tmp_path / "f.jsonc", listed)

    def skipped(target, opset):
        return "".join(n for n in "abcde" if old.decide(Scope(f"node/test_{n}", target, opset=opset)).action == "skip")

    assert [skipped("cpu", 11), skipped("tensorrt", 10), skipped("DnnlExecutionProvider", 9)] == ["a", "abc", "ad"]
    with pytest.raises(UserError, match=r"unsupported_usages\[0\]: .* not a regular expression"):
        policy(tmp_path / "f.jsonc", {"unsupported_usages": ["(test"]})

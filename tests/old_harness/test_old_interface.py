"""The old scripts, unchanged, and the files that they wrote."""

import csv
import json
import sys

import pytest
from junitparser import JUnitXml

from tests.support import models
from tests.support.command import ROOT
from tests.support.fake_gpu import FakeGpu

LABELS = ["ORT-CPUFp32", "ORT-CUDAFp32", "ORT-TRTFp32", "TRTFp32", "ORT-CUDAFp16", "ORT-TRTFp16", "TRTFp16"]
IN_ORT = [label for label in LABELS if label.startswith("ORT-")]
FIGURES = ["mean (ms)", "90th percentile (ms)", "peak memory usage (MiB)"]
HEADERS = {
    "status": ["Model", *LABELS],
    "latency": [
        "Model",
        *(f"{label} \n{figure}" for label in LABELS for figure in FIGURES[: 2 if "CPU" in label else 3]),
    ],
    "session": [
        "Model",
        *(f"{label} \n {word}session creation time (s)" for word in ("", "second ") for label in IN_ORT),
    ],
    "fail": ["model", "ep", "error type", "error message"],
    "success": "engine,version,device,fp16,io_binding,graph_optimizations,enable_cache,model_name,inputs,batch_size,"
    "sequence_length,datetime,test_times,QPS,average_latency_ms,latency_variance,latency_90_percentile,"
    "latency_95_percentile,latency_99_percentile",
    "metrics": "Model,% CUDA operators (not fall back to CPU),Total TRT operators,Total operators,% TRT operator,"
    "Total TRT execution time,Total execution time,% TRT execution time",
    "op_metrics": "Model,Ep,op percentage in each ep",
    "specs": ".,Spec,Version",
}


def tables(folder):
    """The rows of each file, once its header has been checked."""
    found = {}
    for name, expected in HEADERS.items():
        if (folder / f"{name}.csv").exists():
            with (folder / f"{name}.csv").open(newline="") as file:
                header, *found[name] = csv.reader(file)
            assert header == (expected.split(",") if isinstance(expected, str) else expected)
            assert {len(row) for row in found[name]} <= {len(header)}
    return found


def old_list(path, *names):
    entries = [
        {
            "model_name": name,
            "working_directory": f"./group/{n}/",
            "model_path": "./._model.onnx",
            "test_data_path": "./",
        }
        for n, name in enumerate(names)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(entries))


@pytest.mark.no_gpu
def test_benchmark_py_writes_the_eight_files_and_drops_the_loose_tolerance(cli, tmp_path):
    models.write_case(cli.home / "perf/group/0", models.TWO_OUTPUTS, ([models.X], [2 * models.X, -models.X]))
    models.off_by(cli.home / "perf/group/1", 0.05)
    old_list(cli.home / "lists/model_list.json", "=cmd()", "<script>|x")
    line = ["-w", f"{cli.home}/", "-m", "lists/model_list.json", "-r", "both", "-t", 5, "-z", "-g", "basic"]
    line += ["-e", *LABELS[:3], "--cuda_ep_options", "prefer_nhwc=1", "--benchmark_fail_csv", "failed.csv"]
    env = FakeGpu(tmp_path / "gpu").env | {"FAKE_FAULT": "one-node"}
    done = cli(*line, "--time-budget", 0.1, program=[sys.executable, ROOT / "scripts/benchmark.py"], env=env)
    assert done.code == 1, done.text
    rows = tables(cli.folder)
    assert len(rows) == 8 and len(HEADERS["latency"]) == 21
    assert rows["status"] == [["'=cmd()", *["Pass"] * 3, *[""] * 4], ["<script>|x", *["Fail"] * 3, *[""] * 4]]
    assert [row[1:3] for row in rows["fail"]] == [[label, "result accuracy issue"] for label in LABELS[:3]]
    assert (cli.folder / "failed.csv").read_bytes() == (cli.folder / "fail.csv").read_bytes()
    assert rows["latency"][0][1] == f"{done.result('=cmd()', 'cpu')['timing']['latency_ms']['mean']:.2f}"
    assert float(rows["session"][0][3]) > 0.2 > float(rows["session"][0][8])  # the engine's build, then its reuse
    assert [(row[2], row[5], row[12]) for row in rows["success"]] == [(label, "basic", "5") for label in LABELS[:3]]
    assert rows["metrics"][0][:5] == ["'=cmd()", "0.5", "1", "2", "0.5"]
    assert rows["op_metrics"][:2] == [["'=cmd()", "ORT-CUDAFp32", "0.5"], ["'=cmd()", "ORT-TRTFp32", "0.5"]]
    assert rows["specs"][1] == ["2", "GPU", "NVIDIA A10"]
    assert json.loads(rows["specs"][5][2]) == {"CUDAExecutionProvider": {"prefer_nhwc": "1"}}
    summary = (cli.folder / "summary.md").read_text()
    assert "### mismatch: &#60;script&#62;&#124;x on cpu" in summary


@pytest.mark.parametrize("script", ["run_perf_machine.sh", "scripts/perf.sh"])
def test_the_machine_scripts_keep_the_old_harnesss_files_aside(cli, script):
    models.good(cli.home / "group/0")
    old_list(cli.home / "partner/partner_model_list.json", "net")
    (cli.folder / "partner-models").mkdir(parents=True)
    (cli.folder / "partner-models/status.csv").write_text("Model,ORT-CPUFp32,\nyesterday,Pass")
    done = cli("-o", "partner-models", "-m", "", "-e", "ORT-CPUFp32", "-a", "-t 3", program=[ROOT / script])
    assert done.code == 0, done.text
    rows = tables(cli.folder / "partner-models")
    assert (rows["status"][0][:2], "fail" in rows) == (["net", "Pass"], False)
    assert "yesterday" in (cli.folder / "partner-models/status.csv.1").read_text()


def test_the_old_zoo_list_finds_its_models_or_fetches_them(cli, mirror, suite):
    for name in ("fetched", "moved"):
        mirror.add(name, models.good(suite / name))
    models.off_by(cli.home / "onnx-zoo-models/moved/renamed", 1)
    entries = [
        {
            "model_name": n,
            "working_directory": f"./onnx-zoo-models/{n}/",
            "model_path": "./old/model.onnx",
            "test_data_path": "./old/",
        }
        for n in ("fetched", "moved", "unknown")
    ]
    (cli.home / "model_list.json").write_text(json.dumps(entries))
    done = cli.validate("model_list.json", env=mirror.env)
    assert done.statuses == {"fetched": "pass", "moved": "mismatch", "unknown": "error"}


def test_a_gtest_name_picks_a_case_and_its_target(cli, tmp_path):
    name = "cuda__models_zoo_opset12_SSD_ssd12"
    for targets in ([], ["-e", "cpu,cuda"]):
        rows = json.loads(cli("list", "onnx-zoo-models", "-k", name, *targets, "--json").out)
        assert [(row["case"], row["target"]) for row in rows] == [("ssd-12", "cuda")]
    models.good(tmp_path / "models/zoo/opset12/SSD", name="ssd-12.onnx")
    models.good(tmp_path / "models/other")
    name = name.replace("cuda", "cpu")
    cli.validate(tmp_path / "models", "-k", f"ModelTests/ModelTest.Run/{name}", "--test-names", "gtest")
    ((test,),) = JUnitXml.fromfile(str(cli.folder / "junit.xml"))
    assert f"{test.classname}.{test.name}" == f"ModelTests/ModelTest.Run/{name}"
    cli.validate(tmp_path / "models")
    assert f'name="gtest_name" value="{name}"' in (cli.folder / "junit.xml").read_text()

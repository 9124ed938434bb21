import csv

import pytest

from modeltests.common.errors import UserError
from modeltests.old_harness import csv_files
from modeltests.old_harness.csv_import import read_csv_folder
from modeltests.old_harness.names import LABELS
from modeltests.results.records import Status
from tests.support.runs import result, run

STATUS = "Model,ORT-CPUFp32,ORT-CUDAFp32\nnet,Pass,Fail\n"
LATENCY = 'Model,"ORT-CPUFp32 \nmean (ms)","ORT-CUDAFp32 \nmean (ms)"\nnet,2.5,1.5\n'


def read(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    results = read_csv_folder(folder).results
    return {each.target: (each.status.value, each.timing and each.timing.latency_ms.mean) for each in results}


@pytest.mark.parametrize(
    "status",
    [
        STATUS,
        STATUS.replace(",", ";"),
        STATUS.replace(",", "\t"),
        STATUS.replace("Fail", "Failed"),
        STATUS.replace("Fail", " ERROR "),
        STATUS.lower(),
        f"Nightly,,\n\n{STATUS},,\n{STATUS}",
        "ORT-CUDAFp32,Model,ORT-CPUFp32\nFail,net,Pass\n",
        "Model,CPU,CUDA EP fp32\nnet,Pass,Fail\n",
    ],
)
def test_a_file_that_was_saved_again_reads_alike(tmp_path, status):
    assert read(tmp_path, Status=status, latency=LATENCY) == {"cpu": ("pass", 2.5), "cuda": ("error", None)}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"status": STATUS.replace("Fail", "Crashed")}, "line 2: 'Crashed' under ORT-CUDAFp32"),
        ({"status": STATUS.replace("CUDA", "CUDO")}, "'ORT-CUDOFp32' is no provider"),
        ({"status": STATUS.replace("CUDA", "CUDO").replace("Fail", "Crashed")}, "'Crashed' under ORT-CUDOFp32"),
        ({"status": STATUS.replace(",", "|")}, "no header"),
        ({"status": STATUS.replace("net,", "my,net,")}, "no column"),
        ({"status": STATUS.replace("CUDA", "CPU")}, "no column"),
        ({"status": STATUS.replace(",Fail", "")}, "timed on cuda, and has no status"),
        ({"status": ""}, "has no status"),
        ({"latency": LATENCY.replace(",", ";").replace(".", ",")}, "'2,5' is not a number"),
        ({"fail": "net,ORT-CPUFp32,runtime error,why\n"}, "no header"),
        ({"fail": "model,ep,error type,error message\nnet,ORT-CPU?Fp,runtime error,why\n"}, "no provider"),
    ],
)
def test_nothing_unknown_becomes_a_pass(tmp_path, files, words):
    with pytest.raises(UserError, match=rf"{next(iter(files))}\.csv: .*{words}"):
        read(tmp_path, **{"status": STATUS, "latency": LATENCY} | files)


@pytest.mark.parametrize("total", ["Total,1,0,", "TOTAL:,1/1,0%,all", "Total,Pass,Pass,"])
@pytest.mark.parametrize(("title", "remark"), [("Remarks", "failed"), ("Notes", "the vision team")])
def test_a_row_of_totals_and_a_column_of_remarks_are_passed_over(tmp_path, total, title, remark):
    status = f"Model,ORT-CPUFp32,ORT-CUDAFp32,{title}\nnet,Pass,Fail,{remark}\n{total}\n"
    fail = "model,ep,error type,error message\nTotal,1,,\n"
    found = read(tmp_path, status=status, latency=LATENCY + "Total,99,=SUM(C2)\n", fail=fail)
    assert found == {"cpu": ("pass", 2.5), "cuda": ("error", None)} and len(read_csv_folder(tmp_path).results) == 2


def test_a_column_that_may_hold_failures_is_not_passed_over(tmp_path):
    with pytest.raises(UserError, match="'Crash' under OpenVINO is no status"):
        read(tmp_path, status="Model,ORT-CPUFp32,OpenVINO\nnet,Pass,Crash\n")


def test_a_model_named_total_keeps_its_failure(tmp_path):
    assert read(tmp_path, status=STATUS.replace("net", "total"))["cuda"] == ("error", None)


def test_the_parts_of_a_file_are_joined(tmp_path):
    parts = {"status_part1": "Model,ORT-CUDAFp32\nnet,Fail\n", "status_part2": "Model,ORT-CPUFp32\nnet,Pass\n"}
    assert read(tmp_path, **parts) == {"cuda": ("error", None), "cpu": ("pass", None)}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"status_old": STATUS.replace("Fail", "Pass")}, r"status_old.csv: line 2: .*'fail' in .*status.csv: line 2"),
        ({"status": STATUS + "net,Pass,Pass\n"}, "line 3: net, cuda, status is 'pass' here"),
        ({"latency": LATENCY, "latency_2": LATENCY.replace("2.5", "9")}, "net, cpu, mean is '9.0' here"),
        ({"specs": "Spec,Version\nGPU,A10\n", "specs_old": "Spec,Version\nGPU,T4\n"}, "gpu is 'T4' here"),
    ],
)
def test_cells_that_disagree_are_refused(tmp_path, files, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, **{"status": STATUS} | files)


def test_a_session_time_alone_is_no_pass(tmp_path):
    assert read(tmp_path, session='Model,"ORT-CPUFp32 \n session creation time (s)"\nnet,0.5\n') == {}


def test_a_provider_with_no_old_label_has_its_own_columns(tmp_path):
    made = run(
        result("net", target="DnnlExecutionProvider", status=Status.CRASH), result("net", 3, "ACLExecutionProvider")
    )
    files = {name: csv_files.render(f"{name}.csv", made).decode() for name in ("status", "latency", "session")}
    header, row = csv.reader(files["status"].splitlines())
    assert (header, row[8:]) == (["Model", *LABELS.values(), "ORT-ACLFp32", "DnnlExecutionProvider"], ["Pass", "Fail"])
    assert read(tmp_path, **files) == {"ACLExecutionProvider": ("pass", 3), "DnnlExecutionProvider": ("error", None)}

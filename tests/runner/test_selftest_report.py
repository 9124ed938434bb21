import json

from modeltests.results.records import Environment, Result, Status
from modeltests.runner.doctor.selftest_report import TargetReport, write_report


def test_the_report_holds_what_went_wrong_and_nothing_private(tmp_path, monkeypatch):
    for name, value in {"API_TOKEN": "s3cr3t-value", "HOME": "/home/ada", "LOGNAME": "ada"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MODELTESTS_MACHINE", "lab-7")
    report = TargetReport(environment=Environment(gpu="NVIDIA A10", variables={"ORT_KEY": "hidden:0badcafe"}))
    report.add_trial("loads", f"cannot read {tmp_path}/m.onnx")
    said = "ada on lab-7 read /home/ada/lib with s3cr3t-value from https://bob:hunter2@example.com/x: header mismatch"
    report.add_result(Result("suite", "right", "tensorrt", {}, "", "", Status.CRASH, machine="lab-7"), said)
    write_report(tmp_path / "report.json", {"tensorrt": report}, tmp_path)
    text = (tmp_path / "report.json").read_text()
    found = json.loads(text)["targets"]["tensorrt"]
    assert found["trials"] == [{"what": "loads", "passed": False, "problem": "cannot read <scratch>/m.onnx"}]
    assert found["results"][0]["log"] == (
        "<user> on <host> read ~/lib with <hidden> from https://example.com/x: header mismatch"
    )
    assert "NVIDIA A10" in text and "lab-7" not in text and "0badcafe" not in text

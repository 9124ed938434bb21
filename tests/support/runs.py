"""Made-up runs, for the history."""

from datetime import datetime, timedelta

from modeltests.results.folder import ResultFolder
from modeltests.results.records import Environment, GpuState, Latency, OutputCheck, Result, Status, Timing
from modeltests.results.run import Run, RunInfo


def commit(day):
    return f"{day + 1:07d}".ljust(40, "c")


def result(case, ms=None, target="cuda", status=Status.PASS, *, error=1e-4, mib=500, timing=None, **more):
    latency = ms and Latency(ms, ms, ms, ms, 1000, ms, 0, ms * 0.999, ms * 1.001)
    timed = ms and Timing(100, 1, latency, gpu=GpuState(mib, None, None, [], 0), **(timing or {}))
    check = OutputCheck("set", "y", 1e-3, 1e-3, 0, 4, error, error / 1e-3, False)
    return Result("zoo", case, target, {}, "", "", status, outputs=[check], timing=timed, **more)


def run(*results, day=0, **facts):
    date = (datetime(2026, 1, 1) + timedelta(day)).isoformat() + "+02:00"
    build = {"onnxruntime_branch": "main", "onnxruntime_commit": commit(day), "onnxruntime_commit_date": date}
    environment = Environment(**{"onnxruntime": "1.32.0", "gpu": "NVIDIA A10", "driver": "570", **build, **facts})
    results = [Result(**vars(each) | {"environment": environment.id}) for each in results]
    return Run(RunInfo("2026-06-01T00:00:00Z", True, problem=None), {environment.id: environment}, results)


def stored(folder, made):
    folder.mkdir(parents=True, exist_ok=True)
    ResultFolder(folder).write(made)
    return folder

"""The five tables that the old dashboards read, with their names and columns of May 2021, as views."""

from typing import Any

from sqlalchemy import Connection, Select, case, func, select

from modeltests.history.tables import results, runs, series
from modeltests.old_harness.names import LABELS

_COLUMNS = {
    "cpu": "CpuFp32",
    "cuda": "CudaEpFp32",
    "tensorrt": "TrtEpFp32",
    "trt-native": "StandaloneFp32",
    "cuda-fp16": "CudaEpFp16",
    "tensorrt-fp16": "TrtEpFp16",
    "trt-native-fp16": "StandaloneFp16",
}
_ALL = results.join(runs, results.c.run == runs.c.number).join(series, results.c.series == series.c.id)
_earlier = runs.alias("earlier")
# The old tables held only each group's latest upload.
_IS_LATEST = runs.c.number.in_(select(func.max(_earlier.c.number)).group_by(_earlier.c.model_group))


def _of(target: str, value: Any) -> Any:
    return func.max(case((series.c.target == target, value)))


def _by_model(*columns: Any) -> Select[Any]:
    chosen = select(series.c.model.label("Model"), *columns, runs.c.model_group.label("Group")).select_from(_ALL)
    return chosen.where(_IS_LATEST).group_by(series.c.model, runs.c.model_group)


def _latency() -> Select[Any]:
    columns = []
    for target, name in _COLUMNS.items():
        columns.append(_of(target, results.c.mean_ms).label(name))
        if target.startswith("trt-native"):
            precision, ending = target.removeprefix("trt-native"), name[-4:]
            ours = _of(f"tensorrt{precision}", results.c.mean_ms)
            for title, other in ((f"TrtGain-Cuda{ending}", f"cuda{precision}"), (f"EpGain-Trt{ending}", target)):
                baseline = _of(other, results.c.mean_ms)
                columns.append((100 * (baseline - ours) / func.nullif(baseline, 0)).label(title))
    return _by_model(*columns)


_UNCHECKED = results.c.status == "unchecked"
_STATUS = case((results.c.failed, "Fail"), (_UNCHECKED, "Unchecked"), (results.c.status.in_(["pass", "xpass"]), "Pass"))
_KINDS = case(
    {"mismatch": "result accuracy issue", "xpass": "script error", "unchecked": "unchecked"},
    value=results.c.status,
    else_="runtime error",
)
VIEWS = {
    "ep_model_fails": select(
        series.c.model.label("Model"),
        case(LABELS, value=series.c.target, else_=series.c.target).label("Ep"),
        _KINDS.label("ErrorType"),
        results.c.message.label("ErrorMessage"),
        runs.c.model_group.label("Group"),
    )
    .select_from(_ALL)
    .where(_IS_LATEST, results.c.failed | _UNCHECKED),
    "ep_model_memory": _by_model(
        *(
            _of(target, results.c.gpu_mib).label(name.replace("Ep", ""))
            for target, name in _COLUMNS.items()
            if target != "cpu"
        )
    ),
    "ep_model_latency": _latency(),
    "ep_models_status": _by_model(*(_of(target, _STATUS).label(name) for target, name in _COLUMNS.items())),
    "ep_latency_over_time": select(
        runs.c.posted.label("UploadTime"),
        runs.c.commit_id.label("CommitId"),
        series.c.model.label("Model"),
        case(_COLUMNS, value=series.c.target, else_=series.c.target).label("Ep"),
        results.c.mean_ms.label("Latency"),
        runs.c.url.label("ReportUrl"),
        runs.c.model_group.label("ModelGroup"),
    )
    .select_from(_ALL)
    .where(results.c.mean_ms.is_not(None)),
}


def create(connection: Connection) -> None:
    """Create the views, in place of any that are there."""
    for name, query in VIEWS.items():
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        text = query.compile(connection, compile_kwargs={"literal_binds": True})
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {text}")

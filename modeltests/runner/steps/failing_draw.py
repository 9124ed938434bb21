"""Keep the drawn data set on which a test failed, so that it can become a test of its own."""

from zipfile import ZipFile

from modeltests.results.evidence import FAILING_DRAW
from modeltests.runner.steps.state import RunningTest
from modeltests.worker.tasks import Reference


def keep_failing_draw(test: RunningTest, reference: Reference, message: str) -> None:
    """Zip the smallest draw that failed, among the test's wrong outputs. Expected outputs in doubt are left out."""
    result = test.result
    wrong_nodes = result.nodes.wrong if result.nodes else []
    names = {check.data_set for check in result.outputs if not check.passed} | {each.data_set for each in wrong_nodes}
    failed = [folder for folder in reference.data_sets if folder.name in names or f" on {folder.name}" in message]
    if not (reference.drawn and failed):
        return
    files = [sorted(folder.glob("input*" if result.reference_in_doubt else "*")) for folder in failed]
    size, smallest = min((sum(path.stat().st_size for path in each), each) for each in files)
    if size <= test.settings.keep_outputs_bytes:
        test.wrong_outputs.mkdir(exist_ok=True)
        with ZipFile(test.wrong_outputs / FAILING_DRAW, "w") as zipped:
            for path in smallest:
                zipped.write(path, f"test_data_set_0/{path.name}")

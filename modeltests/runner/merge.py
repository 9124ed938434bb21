"""`modeltests merge`: one result folder from several, with the logs, the evidence and every report."""

from collections.abc import Sequence
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.results import evidence, journal
from modeltests.results.folder import ResultFolder
from modeltests.results.merge import merge
from modeltests.results.run import Run
from modeltests.runner.output import recording, withdrawing_verdict


def merge_folders(folders: Sequence[Path], output: ResultFolder) -> Run:
    """Merge result folders into `output`. They are only read, and if they are refused it loses nothing."""
    seen: dict[Path, Path] = {}
    for folder in folders:
        if folder.resolve() in (output.path.resolve(), output.earlier.path.resolve()):
            raise UserError(f"{folder}: the merged results would replace it. Choose another folder with -o.")
        if folder.resolve() in seen:
            raise UserError(f"{folder} is given twice, which would double its shard. Leave one out.")
        seen[folder.resolve()] = folder
    run = Run()
    with withdrawing_verdict(run, output):
        merged, sources = merge({folder: ResultFolder(folder).read() for folder in folders})
    with output.claimed(), recording(run, output, keep=False):
        for result in merged.results:
            evidence.copy(result, sources[result.key], output.path)
            if result.environment in merged.environments:
                journal.append(output.journal, result, merged.environments[result.environment])
        vars(run).update(vars(merged))  # only now may the folder say that it is complete
    return run

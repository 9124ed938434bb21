"""The sentences, figures and text tables that the reports share."""

from collections.abc import Sequence

from modeltests.common.text import counted, printable
from modeltests.results.records import Environment, Result, in_words
from modeltests.results.run import Run

_MOST_OUTPUTS, _MOST_UNUSED, _MOST_NAMED = 10, 30, 3
UNUSED = "These files look like a model, an archive or test data, and were not used:"
_REMEDIES = {
    (".tar.gz", ".tgz", ".tar", ".zip"): " (unpack it, or give it as a suite of its own)",
    (".ort",): " (give it as a suite of its own, or name it in a model list)",
}


def describe(environment: Environment) -> str:
    """Name the build, the device and the libraries of an environment in one line."""
    commit = environment.onnxruntime_commit
    source = f" ({environment.onnxruntime_branch}, commit {commit[:12]})" if commit else ""
    if added := [str(each) for each in (environment.plugin, *environment.custom_ops) if each]:
        source += f" with {' and '.join(added)}"
    capability = f" ({environment.compute_capability})" if environment.compute_capability else ""
    device = f"{environment.gpu}{capability}" if environment.gpu else environment.cpu
    versions = {
        "driver": environment.driver,
        "CUDA": environment.cuda,
        "cuDNN": environment.cudnn,
        "TensorRT": environment.tensorrt,
    }
    libraries = "".join(f", {name} {version}" for name, version in versions.items() if version)
    return f"ONNX Runtime {environment.onnxruntime}{source} on {device}{libraries}"


def unused_files(run: Run, most: int | None = _MOST_UNUSED) -> list[str]:
    """List the files that a run did not use, each with the remedy if its suffix shows one."""
    lines = []
    for path in run.run.unused[:most]:
        remedies = (remedy for suffixes, remedy in _REMEDIES.items() if path.lower().endswith(suffixes))
        lines.append(path + next(remedies, ""))
    if more := len(run.run.unused) - len(lines):
        lines.append(f"{more} more are in report.html")
    return lines


def draws(result: Result) -> list[str]:
    """Describe the drawn inputs of the data set that a result's message names, or else of the first."""
    if not result.drawn:
        return []
    sets = result.drawn.data_sets
    name = next((name for name in sets if f"{name}:" in result.message), next(iter(sets)))
    return [f"{name} (1 of {len(sets)}): {in_words(sets[name])}", *result.drawn.notes]


def kept_in_fp32(result: Result, most: int = 3) -> list[str]:
    """Say which nodes the conversion to FP16 left in FP32, and why. There is no line if it left none."""
    if not (kept := result.kept_in_fp32):
        return []
    named = "; ".join(f"'{each.node}' ({each.operator}), since {each.reason}" for each in kept[:most])
    more = f"; and {len(kept) - most} more in results.json" if len(kept) > most else ""
    return [f"kept {counted(len(kept), 'node')} in FP32: {named}{more}"]


def output_notes(result: Result) -> list[str]:
    """Give each note about a result's outputs once, after the names of the first that it is about."""
    by_note: dict[str, list[str]] = {}
    for note, name in dict.fromkeys((check.note, check.name) for check in result.outputs if check.note):
        by_note.setdefault(note, []).append(name)
    lines = []
    for note, names in by_note.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        lines.append(f"{', '.join(names[:_MOST_NAMED])}{more}: {note}")
    return lines


def details(result: Result) -> str:
    """Describe a result in full: its message, notes and rules, and how to reproduce it."""
    lines = [result.message]
    wrong = [check for check in result.outputs if not check.passed]
    lines += [f"{check.data_set}: {check.name}: {check.message}" for check in wrong[1:_MOST_OUTPUTS]]
    lines += [f"note: {line}" for line in output_notes(result)]
    lines += [f"warning: {warning}" for warning in result.warnings]
    lines += [f"note: {line}" for line in kept_in_fp32(result)]
    if result.stepped:
        lines.append(f"stepped: {result.stepped}")
    lines += [f"drawn: {line}" for line in draws(result)]
    lines += [f"rule: {rule.source}: {rule.reason}" for rule in result.effective_rules]
    if result.reproduce:
        lines.append(f"reproduce: {result.reproduce}")
    return "\n".join(lines)


def figure(value: float | None) -> str:
    """Format a number to three digits or so, and None as a dash."""
    if value is None:
        return "-"
    return f"{value:.0f}" if 99.95 <= value < 1e9 else f"{value:#.3g}"


def percent_error(error: float) -> str:
    """Format a relative error as a percentage."""
    if error > 10:
        return "over 1000%"
    return f"{100 * error:.0f}%" if error >= 1 else f"{100 * error:.3g}%"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of plain text in aligned columns."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def paragraphs(*texts: str) -> str:
    """Join the texts that are not empty with blank lines, and make them safe to print."""
    return printable("\n\n".join(filter(None, texts)))

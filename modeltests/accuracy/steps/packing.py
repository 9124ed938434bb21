"""Write the calls that lead to a wrong step, so that a script can make them again with the runtime alone."""

from typing import Any

import numpy as np

from modeltests.accuracy.steps.answers import load, on_the_cpu
from modeltests.accuracy.steps.script import Script
from modeltests.accuracy.steps.tasks import ALONE, AT_ONCE, PADDED, SHARED, WriteSteps
from modeltests.worker.tasks import Progress


def write_steps(task: WriteSteps, progress: Progress) -> list[dict[str, Any]]:
    """Store what each call is fed, but for the state, which the script carries. Only the last has expected outputs."""
    progress(f"writing the calls up to step {task.step}")
    script, cpu = Script(task.answer.inputs), on_the_cpu(task.answer.file.parent)
    stateful, way = script.stateful, ALONE if task.way == SHARED else task.way

    def store(label: str, values: dict[str, Any]) -> dict[str, Any]:
        files = {name: f"arrays/{label}_{number}.npy" for number, name in enumerate(values)}
        for name, file in files.items():
            np.save(task.folder / file, values[name], allow_pickle=False)
        return {name: {"file": file} for name, file in files.items()}

    entries: list[dict[str, Any]] = []
    calls, made = script.calls(task.step, way, cpu), set[str]()
    for step, (file, feeds, outputs) in enumerate(calls):
        carried = {each.input: each.output for each in stateful.carried if each.output in made and each.input in feeds}
        fed = {name: value for name, value in feeds.items() if name not in carried}
        entries.append({"name": f"step {step}", "carried": carried, "outputs": {}})
        entries[-1]["keeps"] = [each.output for each in stateful.carried if not (each.once and step)]
        if file != stateful.model:
            entries[-1]["model"] = "first/model.onnx"
        if task.way == SHARED:
            entries[-1]["shared"] = {each.input: each.output for each in stateful.carried if not each.once}
            fed |= {} if step else stateful.empty(stateful.fixed_batch or 1, script.length)
        entries[-1]["inputs"] = store(f"step_{step}_input", fed)
        made |= outputs.keys()
    like, answer = dict(calls[-1][2]), load(task.answer.file)
    if way == PADDED and not task.step:
        like[stateful.logits] = like[stateful.logits][script.prompt_mask]
        entries[-1] |= store("places", {"places": script.prompt_mask})
    if way == AT_ONCE:
        expected = {name: script.all_at_once(answer[name], like[name]) for name in task.wrong}
    else:
        so_far = script.expected(way, answer, script.up_to(task.step, way, cpu))
        expected = {name: script.as_given(name, so_far[name], like[name]) for name in task.wrong if name in so_far}
    entries[-1]["outputs"] = store("step_output", expected)
    return entries

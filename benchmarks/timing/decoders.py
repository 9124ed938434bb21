"""Our tokens a second beside those of onnxruntime-genai, on the same model.

    python -m benchmarks.timing.decoders FOLDER... [-e cuda] [--prompt 32] [--seconds 8] [--one-thread]

Each FOLDER comes from GenAI's model builder. Each side has its own process, and they take turns of one prompt and the
tokens after it. A bare loop with I/O binding stands in for onnxruntime-genai if that cannot run. With --one-thread,
the clock is the CPU time of each process, which suits a busy machine.
"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from modeltests.timing.tasks import DECODED_TOKENS

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_side = []  # in a side's process: its generator, which yields before the prompt, after it, and after the later tokens


def ours(folder, target, prompt, threads):
    from modeltests.backends.registry import TARGETS, load_backend
    from modeltests.backends.session import SessionRequest
    from modeltests.results.records import DECODE, Sampling
    from modeltests.results.tolerances import Tolerances
    from modeltests.suites.state.finding import find_state
    from modeltests.timing.phases import Phase
    from modeltests.timing.tasks import Measure
    from modeltests.worker.tasks import Check, Reference

    settings = {"intra_op_num_threads": str(threads)} if threads else {}
    scratch = Path(tempfile.gettempdir())  # nothing is written there
    request = SessionRequest(folder / "model.onnx", TARGETS[target], scratch, session_settings=settings)
    session = load_backend(request.target).open_session(request)
    task = Measure(request, Check(Reference((), "stored"), Tolerances()), Sampling(), phase=DECODE)
    phase = Phase(task, session, {"input_ids": prompt} | find_state(request.model).empty(1))
    while True:
        yield
        phase.start()
        yield
        phase.call()
        yield


def genai(folder, target, prompt, threads):
    import onnxruntime

    if target == "cuda":
        onnxruntime.preload_dlls()
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    if threads:
        config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)
    if model.device_type.lower() != target:
        raise RuntimeError(f"its genai_config.json is for {model.device_type}")
    options, total = og.GeneratorParams(model), prompt.size + DECODED_TOKENS + 2
    options.set_search_options(max_length=total, min_length=total, do_sample=False)
    while True:
        generator = og.Generator(model, options)
        yield
        generator.append_tokens(prompt[0].astype(np.int32))
        generator.generate_next_token()  # from the prompt's logits
        generator.get_next_tokens()
        yield
        for _ in range(DECODED_TOKENS):
            generator.generate_next_token()
            generator.get_next_tokens()
        yield


def bare(folder, target, prompt, threads):
    import onnxruntime

    if target == "cuda":
        onnxruntime.preload_dlls()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings, providers=[PROVIDERS[target]])
    sizes = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    shape = (1, sizes["num_key_value_heads"], prompt.size + DECODED_TOKENS, sizes["head_size"])
    binding, buffers = session.io_binding(), []
    binding.bind_output("logits")
    for port in session.get_inputs():
        if port.name.startswith("past_key_values"):
            zeros = np.zeros(shape, np.float16 if "16" in port.type else np.float32)
            buffers.append(onnxruntime.OrtValue.ortvalue_from_numpy(zeros, target))
            binding.bind_ortvalue_input(port.name, buffers[-1])
            binding.bind_ortvalue_output(port.name.replace("past_key_values", "present"), buffers[-1])

    def run(tokens, total):
        binding.bind_cpu_input("input_ids", tokens)
        binding.bind_cpu_input("attention_mask", np.ones((1, total), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)

    while True:
        yield
        run(prompt, prompt.size)
        yield
        for number in range(DECODED_TOKENS):
            run(prompt[:, :1], prompt.size + number + 1)
        yield


def open_side(side, *arguments):
    _side[:] = [side(*arguments)]
    for _ in range(2):
        turn(time.perf_counter)


def turn(clock):
    """The seconds of the prompt, and of one later token."""
    times = []
    for _ in range(3):
        next(_side[0])
        times.append(clock())
    return times[1] - times[0], (times[2] - times[1]) / DECODED_TOKENS


def compare(folder, arguments):
    prompt = np.random.default_rng(0).integers(3, 100, (1, arguments.prompt))
    clock = time.process_time if arguments.one_thread else time.perf_counter
    processes = {side: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for side in (ours, genai, bare)}

    def start(side):
        return processes[side].submit(open_side, side, folder, arguments.target, prompt, int(arguments.one_thread))

    mine, other = start(ours), genai
    if problem := start(genai).exception():
        print(f"onnxruntime-genai cannot run: {problem}")
        other = bare
        start(bare).result()
    mine.result()
    turns, end = [], time.monotonic() + arguments.seconds
    while time.monotonic() < end or len(turns) < 6:
        order = (ours, other) if len(turns) % 2 else (other, ours)
        turns.append({side: processes[side].submit(turn, clock).result() for side in order})
    for process in processes.values():
        process.shutdown()
    for index, (phase, tokens) in enumerate([("prefill", prompt.size), ("decode", 1)]):
        own, theirs = (tokens / statistics.median(each[side][index] for each in turns) for side in (ours, other))
        low, ratio, high = statistics.quantiles(each[other][index] / each[ours][index] for each in turns)
        figures = f"{own:,.1f} | {other.__name__} {theirs:,.1f} | {ratio:.3f} | {low:.2f} to {high:.2f} | {len(turns)}"
        print(f"| {folder.name} | {phase} | {figures} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("-e", dest="target", choices=PROVIDERS, default="cpu")
    parser.add_argument("--prompt", type=int, default=32, help="tokens")
    parser.add_argument("--seconds", type=float, default=8, help="of turns, for each model")
    parser.add_argument("--one-thread", action="store_true")
    arguments = parser.parse_args()
    print("| Model | Phase | modeltests, tokens a second | The other | Ratio | Its quartiles | Turns |")
    for folder in arguments.folders:
        compare(folder, arguments)


if __name__ == "__main__":
    main()

"""Whether a timing was disturbed. An unstable timing fails nothing, but should not be compared."""

from modeltests.results.records import Timing

_WIDEST_INTERVAL = 0.02  # of the median, on either side
_MOST_CLOCK_DRIFT = 0.05
_MOST_OTHERS_LOAD = {False: 0.1, True: 0.5}  # by whether the model runs on a GPU, which needs few cores
_ORDINARY = "power cap"  # a busy GPU sits at its cap; what matters then is whether the clock moved


def disturbances(timing: Timing, *, on_gpu: bool, rebuilt: bool = False) -> list[str]:
    latency, found = timing.latency_ms, []
    bounds = (bound for bound in (latency.median_low, latency.median_high) if bound is not None)
    margin = max((abs(bound - latency.median) for bound in bounds), default=0.0) / latency.median
    if latency.samples < 5:
        found.append("too few runs to judge")
    elif margin > _WIDEST_INTERVAL:
        found.append(f"the median is known only to {margin:.1%}")
    if (timing.others_cpu_share or 0) > _MOST_OTHERS_LOAD[on_gpu]:
        found.append(f"other work took {timing.others_cpu_share:.0%} of the CPUs")
    if rebuilt:
        found.append("the engine was built again for the timing")
    if gpu := timing.gpu:
        found += [f"the GPU was throttled ({reason})" for reason in gpu.throttled if reason != _ORDINARY]
        if gpu.other_processes:
            found.append(f"other processes were on the GPU ({gpu.other_processes})")
        if gpu.sm_clock_mhz and gpu.sm_clock_mhz[0] < gpu.sm_clock_mhz[1] * (1 - _MOST_CLOCK_DRIFT):
            found.append("the GPU's clock moved between {} and {} MHz".format(*gpu.sm_clock_mhz))
    return found

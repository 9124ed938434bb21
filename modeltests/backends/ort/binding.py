"""Call a decoder through I/O binding, so that its cache stays where it is computed."""

from typing import Any

import numpy as np
import onnx
import onnxruntime

from modeltests.backends.session import Cache


class BoundDecoder:
    """Runs a session, and gives its outputs as handles that a later call can take. Only the logits reach the host."""

    def __init__(self, session: Any, cache: Cache, device: tuple[str, int], *, opaque: bool) -> None:
        """Bind the buffers. An `opaque` device has no addresses, so it shares none, and all the logits leave it."""
        self._session, self._logits = session, cache.logits
        self._binding, self._window = session.io_binding(), session.io_binding()
        self._outputs = dict.fromkeys(port.name for port in session.get_outputs())
        self._inputs: dict[str, Any] = {}  # of the last call
        shared = {} if opaque else cache.shared
        self._fresh = {name: device for name in self._outputs if name not in shared}  # which each call allocates
        if opaque:
            self._fresh[self._logits] = ("cpu", 0)
        self._bind_fresh()  # first, since a binding gives its outputs in this order
        self._pasts = {}
        for present, (past, zeros) in shared.items():
            buffer = onnxruntime.OrtValue.ortvalue_from_numpy(zeros.copy(), *device)  # the CPU takes no copy
            self._pasts[past], self._outputs[present] = buffer._ortvalue, buffer
            self._binding.bind_ortvalue_input(past, buffer)
            self._binding.bind_ortvalue_output(present, buffer)

    def __call__(self, inputs: dict[str, Any]) -> list[Any]:
        """Run once, and give the outputs in the graph's order."""
        binding = self._binding
        rebind = binding._iobinding.bind_ortvalue_input  # Python's wrapper would cost a GPU much of a token's time
        for name, buffer in self._pasts.items():  # each time, since a node that fell back to the CPU gets a copy
            rebind(name, buffer)
        for name in inputs.keys() - self._pasts.keys():
            if not isinstance(value := inputs[name], np.ndarray):
                binding.bind_ortvalue_input(name, value)
            elif value is not self._inputs.get(name):  # an encoder's output goes to the device only once
                binding.bind_cpu_input(name, value)
        self._inputs = inputs
        self._bind_fresh()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        made, outputs = binding.get_outputs_as_ortvaluevector(), dict(self._outputs)
        for number, name in enumerate(self._fresh):
            outputs[name] = onnxruntime.OrtValue(made[number])
        if self._logits:  # or else the caller wants them whole
            outputs[self._logits] = self._last_position(outputs[self._logits])
        return list(outputs.values())

    def _bind_fresh(self) -> None:
        for name, device in self._fresh.items():
            self._binding.bind_output(name, *device)

    def _last_position(self, logits: Any) -> Any:
        """Copy the end of each row to the host. A binding can copy from any address, and needs no run for that."""
        rows, *positions, vocabulary = logits.shape()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(logits.element_type())
        size, length = vocabulary * dtype.itemsize, int(np.prod(positions))
        last = np.empty((rows, *[1] * len(positions), vocabulary), dtype)
        for row in range(rows):
            address = logits.data_ptr() + ((row + 1) * length - 1) * size
            self._window.bind_output(self._logits, *self._fresh[self._logits], dtype.type, [vocabulary], address)
            (last[row],) = self._window.copy_outputs_to_cpu()
        return last

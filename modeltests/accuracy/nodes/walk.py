"""Get the tensors inside a model from a target, by cutting the model so that they are outputs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import onnx

from modeltests.backends.registry import provider_of
from modeltests.backends.session import SessionRequest
from modeltests.common.nodes import reads
from modeltests.results.calibration import Conversion
from modeltests.worker.graphs import OWN, Graph, Values
from modeltests.worker.parts import Part

STRETCH_BYTES = 256 << 20  # about how much the tensors of one stretch may take
_FIRST_NODES, _MOST_NODES = 16, 512  # in a stretch, which grows until it knows how large the tensors are


class Stretch(NamedTuple):
    """Some nodes that have been run."""

    indices: list[int]
    known: Values  # the graph's inputs, and the earlier tensors that these or later nodes read
    made: Values


class Walk:
    """A graph on a target. With no session, it runs as a reference does: on the CPU, with optimisation off."""

    def __init__(
        self,
        graph: Graph,
        session: SessionRequest | None = None,
        *,
        conversion: Conversion | None = None,
        reuse: bool = False,
    ) -> None:
        """Convert each part as the whole was by `conversion`. With `reuse`, stretches stay open for other inputs."""
        self.graph, self._session, self._conversion = graph, session, conversion
        self._open: dict[tuple[str, ...], Part] | None = {} if reuse else None
        self.last_reader = {name: index for index, node in enumerate(graph.nodes) for name in reads(node)}

    def open(self, model: onnx.ModelProto, samples: Sequence[Values]) -> Part:
        """Open a model that was cut from the graph, for several runs."""
        return Part(model, self.graph.folder, self._session, samples, conversion=self._conversion)

    def run(self, model: onnx.ModelProto, values: Values) -> dict[str, Any]:
        """Run a model that was cut from the graph, once."""
        part = self.open(model, [values])
        made = part.run(values)
        part.path.unlink()
        return made

    def every_tensor(self, inputs: Values, like: Values | None = None) -> dict[str, Any]:
        """Give all tensors at once, constants included. `like` gives the types that are known."""
        return self.run(self.graph.exposed(inputs, like or {}), inputs)

    def each_alone(self, inputs: Values, fed: Values) -> dict[str, Any]:
        """Give each tensor of `fed` as its node makes it from the others, so that no error travels."""
        made = self.run(self.graph.each_alone(inputs, fed), {**inputs, **fed})
        return {name: made[name + OWN] for name in fed}

    def only(self, indices: list[int], known: Values, names: list[str]) -> dict[str, Any]:
        """Run only these nodes, and give only these tensors, so that the target may still fuse the rest."""
        needs_shapes = self._session and provider_of(self._session.target).shape_options
        ports = known if needs_shapes else dict.fromkeys(known)  # other providers get the shapes that the model has
        if self._open is None:
            return self.run(self.graph.stretch(indices, ports, dict.fromkeys(names)), known)
        if (key := tuple(names)) not in self._open:
            self._open = {other: part for other, part in self._open.items() if set(names).isdisjoint(other)}
            self._open[key] = self.open(self.graph.stretch(indices, ports, dict.fromkeys(names)), [known])
        return self._open[key].run(known)

    def stretches(self, inputs: Values) -> Iterator[Stretch]:
        """Yield each tensor that depends on the inputs and is used, a stretch at a time, in bounded memory.

        The graph must have been given the types of its tensors.
        """
        graph, live = self.graph, dict(inputs)
        used = [name for name in graph.maker if name in self.last_reader or name in graph.outputs]
        waiting, size = [name for name in used if name in graph.varying], _FIRST_NODES
        while waiting:
            start, end = graph.maker[waiting[0]], graph.maker[waiting[:size][-1]] + 1
            names = [name for name in waiting if graph.maker[name] < end]
            indices, _ = graph.needed(start, names, live)
            made = self.only(indices, live, names)
            yield Stretch(indices, live, made)
            largest = max(1, *(getattr(value, "nbytes", 0) for value in made.values()))
            waiting, size = waiting[len(names) :], max(1, min(2 * size, _MOST_NODES, STRETCH_BYTES // largest))
            live = {name: value for name, value in (live | made).items() if self.last_reader.get(name, -1) >= end}
            live |= inputs

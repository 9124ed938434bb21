"""Cut models from a model: with every tensor an output, with every node on its own, or a stretch of its nodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper, version_converter

from modeltests.common.errors import CaseError
from modeltests.common.nodes import in_order, reads
from modeltests.suites.compiled import require_plain

Values = Mapping[str, Any]
OWN = "::own"  # after the name of a node's output, where its readers are given the reference's value instead
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Sampling", "BiasDropout", "BitmaskDropout", "BitmaskBiasDropout")


def may_be_random(nodes: Iterable[onnx.NodeProto]) -> bool:
    """Say whether these nodes, or those in their subgraphs, may draw random numbers. Any custom operator may."""
    for node in nodes:
        is_known = node.domain in ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
        if is_random(node) or not is_known or node.op_type in ("BiasDropout", "Sampling"):
            return True
        if any(may_be_random(each.g.node) for each in node.attribute):
            return True
    return False


def is_random(node: onnx.NodeProto) -> bool:
    """Say whether a node draws random numbers. A Dropout does only if it can be told to train."""
    return bool(node.op_type.startswith(_RANDOM) or (node.op_type == "Dropout" and any(node.input[2:])))


def _in_opset(model: onnx.ModelProto, opset: int, path: Path) -> onnx.ModelProto:
    try:
        return version_converter.convert_version(model, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise CaseError(f"{path}: cannot be converted to opset {opset}: {error}. Export it in that opset.") from error


class Graph:
    """A model whose weights lie in one file in `folder`, which all the models that are cut from it share."""

    def __init__(self, path: Path, folder: Path, *, inline: bool = False, opset: int = 0) -> None:
        """Copy the model, and convert it to `opset` if its own is older.

        With `inline`, each call of one of its functions is replaced by that function's nodes.
        """
        require_plain(path, "taken apart into its nodes")
        self.folder, self.path = folder, folder / "whole.onnx"
        folder.mkdir()
        onnx.save(onnx.load(str(path)), str(self.path), save_as_external_data=True, location="weights.bin")
        self._model = onnx.load(str(self.path), load_external_data=False)
        if inline and self._model.functions:
            self._model = inliner.inline_local_functions(self._model)
        if any(each.version < opset for each in self._model.opset_import if each.domain in ("", "ai.onnx")):
            self._model = _in_opset(self._model, opset, path)
        self.nodes = in_order(self._model.graph.node, path)
        self.maker = {name: index for index, node in enumerate(self.nodes) for name in node.output if name}
        self.weights = {tensor.name for tensor in self._model.graph.initializer}
        self.inputs = [port.name for port in self._model.graph.input if port.name not in self.weights]
        self.outputs = [port.name for port in self._model.graph.output]
        self._types = {port.name: port for port in (*self._model.graph.input, *self._model.graph.output)}
        self._typed: onnx.ModelProto | None = None
        self._weights = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self.opsets = {
            ("" if each.domain == "ai.onnx" else each.domain): each.version for each in self._model.opset_import
        }
        self.is_quantised = any("quantize" in node.op_type.lower() for node in self.nodes)
        self.varying = set(self.inputs)  # the other tensors are constants, which an optimiser may fold
        self.vary(name for node in self.nodes if is_random(node) for name in node.output)

    def vary(self, tensors: Iterable[str]) -> None:
        """Stop treating these tensors as constants, and all that follow from any that vary."""
        self.varying.update(tensors)
        for node in self.nodes:
            if not self.varying.isdisjoint(reads(node)):
                self.varying.update(node.output)

    def label(self, index: int) -> str:
        """Name a node for people: by its own name, or else by its first output."""
        return str(self.nodes[index].name or self.nodes[index].output[0])

    def read_by(self, node: onnx.NodeProto) -> list[str]:
        """List the tensors of this graph that a node reads, in its subgraphs too."""
        return [name for name in reads(node) if name in self.maker or name in self.weights or name in self.inputs]

    def weight(self, name: str) -> Any:
        """Read one weight."""
        return numpy_helper.to_array(
            onnx.TensorProto.FromString(self._weights[name].SerializeToString()), str(self.folder)
        )

    def as_declared(self, name: str, value: Any) -> Any:
        """Give a tensor the type that the graph declares for it, if it declares one."""
        kind = self._types[name].type.tensor_type.elem_type if name in self._types else 0
        return (
            value.astype(helper.tensor_dtype_to_np_dtype(kind), copy=False)
            if kind and isinstance(value, np.ndarray)
            else value
        )

    def whole(self) -> onnx.ModelProto:
        """Make a model like the original, with its nodes in order and with no declared types between them."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        del model.graph.node[:], model.graph.value_info[:]
        model.graph.node.extend(self.nodes)
        return model

    def declare(self, ports: Iterable[onnx.ValueInfoProto]) -> None:
        """Take these as the types of tensors, for the models that are cut from now on."""
        self._types = {port.name: port for port in ports} | self._types

    def find_types(self) -> "Graph":
        """Work out the type of every tensor, and return the graph."""
        from modeltests.backends.ort.types import with_types  # loads ONNX Runtime, which trt-native does without

        self._typed = with_types(self.whole(), self.folder)
        self.declare(self._typed.graph.value_info)
        return self

    def guess_types(self) -> "Graph":
        """Work out as many types as can be, and return the graph."""
        try:
            return self.find_types()
        except Exception:  # the target may have a kernel that the CPU lacks, and will say so if the model is bad
            self.declare(onnx.shape_inference.infer_shapes(self.whole()).graph.value_info)
            return self

    def type_of(self, name: str) -> int:
        """Give the type of a tensor's elements, or 0 if that is not known."""
        if name in self._weights:
            return int(self._weights[name].data_type)
        return int(self._types[name].type.tensor_type.elem_type) if name in self._types else 0

    def dims_of(self, weight: str) -> Sequence[int]:
        """Give the shape of a weight."""
        return tuple(self._weights[weight].dims)

    def typed(self) -> onnx.ModelProto:
        """Make a model like the original, with the types that are known and the shapes that it declares."""
        model = onnx.ModelProto()
        model.CopyFrom(self._typed or self.whole())
        own = {port.name: port for port in self._model.graph.value_info if port.type.tensor_type.shape.dim}
        del model.graph.value_info[:]
        for name in (name for name in self.maker if name in self._types and name not in self.outputs):
            agrees = name in own and own[name].type.tensor_type.elem_type == self.type_of(name)
            model.graph.value_info.append(own[name] if agrees else self._types[name])
        return model

    def exposed(self, inputs: Values, like: Values) -> onnx.ModelProto:
        """Make a model with every tensor as an output, the graph's own first. `like` gives the types that are known."""
        names = dict.fromkeys([*self.outputs, *self.maker])
        return self._build(self.nodes, inputs, {name: like.get(name) for name in names})

    def each_alone(
        self, inputs: Values, fed: Values, indices: Sequence[int] | None = None, also: Iterable[str] = ()
    ) -> onnx.ModelProto:
        """Make a model in which every node reads from `fed`, so no error travels.

        Its outputs are the nodes' own values of those tensors, whose names end in OWN, and the tensors of `also`.
        """
        chosen = self.nodes if indices is None else [self.nodes[index] for index in indices]
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in chosen]
        for node in nodes:
            node.output[:] = [name + OWN if name in fed else name for name in node.output]
        outputs = {name + OWN: value for name, value in fed.items()}
        return self._build(nodes, {**inputs, **fed}, outputs | dict.fromkeys(also))

    def leaving(self, start: int, end: int, known: Collection[str]) -> list[str]:
        """List the known tensors that these nodes make for the rest of the graph, or for nodes that make none."""
        wanted = {*self.outputs, *(name for node in self.nodes[end:] for name in reads(node))}
        unchecked = (node for node in self.nodes[start:end] if not any(name in known for name in node.output))
        wanted.update(name for node in unchecked for name in reads(node))
        return [name for node in self.nodes[start:end] for name in node.output if name in wanted and name in known]

    def needed(self, start: int, outputs: Sequence[str], known: Collection[str]) -> tuple[list[int], list[str]]:
        """Find the nodes that make these outputs from what is known before `start`, and the tensors to feed them."""
        indices, fed, waiting = set[int](), dict[str, None](), list(outputs)
        while waiting:
            index = self.maker.get(name := waiting.pop())
            if name in self.inputs or (index is not None and index < start and name in known and name in self.varying):
                fed[name] = None
            elif index is not None and index not in indices:
                indices.add(index)
                waiting += reads(self.nodes[index])
        return sorted(indices), list(fed)

    def stretch(self, indices: Sequence[int], inputs: Values, outputs: Values) -> onnx.ModelProto:
        """Make a model of these nodes alone. The values give its inputs and outputs their types."""
        return self._build([self.nodes[index] for index in indices], inputs, outputs)

    def _build(self, nodes: Sequence[onnx.NodeProto], inputs: Values, outputs: Values) -> onnx.ModelProto:
        used = {*outputs, *(name for node in nodes for name in reads(node))}
        graph = helper.make_graph(
            nodes,
            "part",
            [self._port(name, value, shaped=True) for name, value in inputs.items() if name in used],
            [self._port(name, value, shaped=False) for name, value in outputs.items()],
            [tensor for tensor in self._model.graph.initializer if tensor.name in used and tensor.name not in inputs],
            sparse_initializer=[each for each in self._model.graph.sparse_initializer if each.values.name in used],
        )
        versions = {"opset_imports": self._model.opset_import, "ir_version": max(4, self._model.ir_version)}
        return helper.make_model(graph, functions=self._model.functions, **versions)

    def _port(self, name: str, value: Any, *, shaped: bool) -> onnx.ValueInfoProto:
        declared = self._types.get(name) or onnx.ValueInfoProto(name=name)
        if not isinstance(value, np.ndarray) or declared.type.HasField("optional_type"):
            return declared
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, kind, value.shape if shaped else None)

"""Restore parts of a low-precision candidate from its base.

restorer = Restorer(base, candidate, scratch / "restoring")
chosen = [unit for unit in restorer.units if not unit.has_weights]
session = open_it(restorer.trial(chosen))
restorer.save(chosen, scratch / "final/model.onnx")
"""

from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx import external_data_helper

from modeltests.accuracy.restoring.matching import Match
from modeltests.accuracy.restoring.splicing import Parts, Splice, weights_of
from modeltests.accuracy.restoring.units import Unit, find_units
from modeltests.common.files import write_atomically
from modeltests.suites.model_file import external_files, opset
from modeltests.worker.graphs import Graph

_MOST_BYTES = 2**31 - 2**20  # of a model in one file
_ALIGNMENT = 4096  # of a weight in a data file, so that it can be mapped into memory


class Restorer:
    """A base and its candidate, matched. `units` lists what the candidate holds in low precision, in the base's order.

    A unit that stays reads its inputs as the candidate does, with the candidate's scales. A restored one reads them in
    the best precision that leaves their maker its kernel: unrounded from a restored unit, and from an integer MatMul or
    Gemm too.
    """

    def __init__(self, base: Path, candidate: Path, folder: Path) -> None:
        """Copy the weights once into `folder`, which is made. Raises CaseError if the graphs cannot be matched."""
        self._inputs, self.folder = (base, candidate), folder
        folder.mkdir(parents=True, exist_ok=True)
        newest = max(opset(base) or 0, opset(candidate) or 0)
        match = Match(  # a tensor of unknown type is no cut point
            Graph(base, folder / "base", inline=True, opset=newest).guess_types(),
            Graph(candidate, folder / "new", inline=True, opset=newest).guess_types(),
        )
        self.units, self._followers = find_units(match)
        self._parts = Parts(match)

    def model(self, restored: Iterable[Unit]) -> onnx.ModelProto:
        """Make the candidate with these units restored. It finds its weights only when it is saved in `folder`."""
        chosen = list(restored)
        touched = {name for unit in chosen for name in (*unit.inputs, *unit.outputs)}
        chosen += [unit for unit in self._followers if not touched.isdisjoint(unit.inputs)]
        return Splice(self._parts, chosen, self.units).model()

    def trial(self, restored: Iterable[Unit], name: str = "trial.onnx") -> Path:
        """Write that model in `folder`, without its weights, in place of the last trial of this name."""
        write_atomically(self.folder / name, self.model(restored).SerializeToString(), durable=False)
        return self.folder / name

    def save(self, restored: Iterable[Unit], path: Path) -> list[Path]:
        """Write that model in a scratch folder so that it stands alone, and list its files.

        Its weights go to PATH.data if either input has external ones, or if they are too large for one file.
        """
        model = self.model(restored)
        weights = [tensor for tensor in weights_of(model) if external_data_helper.uses_external_data(tensor)]
        size = model.ByteSize() + sum(external_data_helper.ExternalDataInfo(each).length or 0 for each in weights)
        path.parent.mkdir(parents=True, exist_ok=True)
        if size < _MOST_BYTES and not any(map(external_files, self._inputs)):
            external_data_helper.load_external_data_for_model(model, str(self.folder))
            path.write_bytes(model.SerializeToString())
            return [path]
        data = path.with_name(f"{path.name}.data")
        with data.open("wb") as file:
            for tensor in weights:
                place = external_data_helper.ExternalDataInfo(tensor)
                file.write(bytes(-file.tell() % _ALIGNMENT))
                del tensor.external_data[:]
                for key, value in (("location", data.name), ("offset", file.tell()), ("length", place.length)):
                    tensor.external_data.add(key=key, value=str(value))
                with (self.folder / place.location).open("rb") as source:
                    source.seek(place.offset or 0)
                    file.write(source.read(place.length))
        path.write_bytes(model.SerializeToString())
        return [path, data]


def node_names(restored: Iterable[Unit]) -> list[str]:
    """List the names for a quantiser's `nodes_to_exclude`, or for the FP16 converter's `node_block_list`.

    A node without a name cannot be given to them. A unit that has one has "" among its `nodes`.
    """
    return list(dict.fromkeys(name for unit in restored for name in (*unit.nodes, *unit.aliases) if name))

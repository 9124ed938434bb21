"""Complete data sets that store only some of a model's outputs."""

from modeltests.suites.data.data_sets import as_float_type, open_data_sets, read_signature
from modeltests.suites.data.values import dtype_of, write_value
from modeltests.worker.tasks import KeepStored, Progress


def keep_stored(task: KeepStored, progress: Progress) -> list[str]:
    """Write the stored outputs over those that were made, and name each that a data set lacks.

    If one is stored that the model lacks, none is named, so that the check reports it.
    """
    progress(f"reading the stored outputs of {task.model}")
    signature, lacking = read_signature(task.model), []
    for number, data in enumerate(open_data_sets(task.data_sets, signature)):
        stored = data.outputs()
        if not stored.keys() <= signature.names()[1]:
            return []
        for index, port in enumerate(signature.outputs):
            if port.name not in stored:
                lacking.append(port.name)
            elif task.made:
                casts = data.cast_floats and port.type.HasField("tensor_type")
                value = as_float_type(stored[port.name], dtype_of(port.type)) if casts else stored[port.name]
                write_value(task.made[number] / f"output_{index}.pb", port, value)
    return lacking

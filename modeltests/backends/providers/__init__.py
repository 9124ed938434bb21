"""One module for each provider. Each is found by itself, and lists its providers in `PROVIDERS`.

This is the whole of a module that adds the targets `openvino` and `openvino-fp16`:

    from modeltests.backends.provider import Provider

    PROVIDERS = [Provider("OpenVINOExecutionProvider", "openvino", "openvino-fp16")]

To check its options, subclass `Provider` and take a reader for each from `option_table.py`:

    class OpenVino(Provider):
        option_readers = {"num_of_threads": integer()}

`webgpu.py` shows how to describe a device.
"""

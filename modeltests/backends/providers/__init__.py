"""One module for each provider. Each is found by itself, and lists its providers in `PROVIDERS`.

This is the whole of a module that adds the targets `openvino` and `openvino-fp16`:

    from modeltests.backends.provider import Provider

    PROVIDERS = [Provider("OpenVINOExecutionProvider", "openvino", "openvino-fp16")]

To check its options or to describe its device, subclass `Provider` as `webgpu.py` does.
"""

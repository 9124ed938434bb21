"""Our own definitions of operators, for where `onnx.reference` is slow, wrong or missing.

Each module here is found by itself. A definition is a plain NumPy function, written from the specification:

    @defines("LeakyRelu")
    def leaky_relu(x, *, alpha=0.01):
        return np.where(x < 0, wide(x) * alpha, x)

See `definitions.py` for what it is given, and what it may return.
"""

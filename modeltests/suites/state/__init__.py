"""Drive a model whose outputs feed its inputs: a decoder with a cache, or a streaming model."""

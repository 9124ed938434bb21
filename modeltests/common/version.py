"""The version of modeltests. It is here, since nothing below the top package may import that."""

__version__ = "0.1.0"

"""A conformance suite for the CUDA driver API."""

__version__ = "0.1.0"

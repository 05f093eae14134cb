"""Prints the folder of cuda.h in NVIDIA's wheel, whose version pyproject.toml pins."""

from importlib.metadata import distribution

print(distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/include"))

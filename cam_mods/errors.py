"""The exception that the Python API raises for bad input."""

from hybridcam.errors import Refusal

__all__ = ["Refusal"]

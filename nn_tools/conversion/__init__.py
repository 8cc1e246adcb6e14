"""Between Keras files, FKB folders and bundles."""

from nn_tools.conversion.bundles import Conversion, convert, export_keras

__all__ = ["Conversion", "convert", "export_keras"]

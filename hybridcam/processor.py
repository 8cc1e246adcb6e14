"""Which instructions this processor has."""

from functools import cache
from pathlib import Path


@cache
def processor_has(*instructions: str) -> bool:
    """By Linux's names for them, such as avx2."""
    with Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith("flags")), "")
    return set(instructions) <= set(flags.split())

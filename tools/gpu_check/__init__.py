"""The parts of tools/gpu-check. It needs only the standard library of Python 3.10 or later."""

"""The headers that C++ kernels are written with."""

import os


def get_include() -> str:
    """The folder to put on the compiler's include path, for `#include <kernelpick/kernel.h>`."""
    return os.path.dirname(os.path.abspath(__file__))

from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup

import kernelpick as kp

kernels = Pybind11Extension(
    "kernelpick_distance._kernels",
    ["kernels.cpp"],
    include_dirs=[kp.get_include()],
    extra_compile_args=["-O3", "-ffp-contract=off"],
    cxx_std=20,
)
setup(ext_modules=[kernels])

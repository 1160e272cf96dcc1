"""The asv suite. Importing it fixes the settings that would move its results, before NumPy loads."""

import os

for _name in [name for name in os.environ if name.startswith("KERNELPICK_")]:
    del os.environ[_name]

os.environ.update(
    KERNELPICK_THREADS="1",
    KERNELPICK_TUNING="off",
    MKL_NUM_THREADS="1",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    VECLIB_MAXIMUM_THREADS="1",
)

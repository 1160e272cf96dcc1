"""The asv suite. Importing it fixes the settings that would move its results."""

import os

for _name in [name for name in os.environ if name.startswith("KERNELPICK_")]:
    del os.environ[_name]

os.environ.update(KERNELPICK_THREADS="1", KERNELPICK_TUNING="off")

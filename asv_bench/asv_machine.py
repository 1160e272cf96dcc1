"""An asv plug-in that describes this machine, CPU features included, in every result.

It takes the place of `asv machine`, so asv asks nothing and leaves ~/.asv-machine.json alone.
"""

import platform
import textwrap

from asv.machine import MachineCollection

import kernelpick as kp

# `asv publish` names a folder after each field, and a file's name holds only 255 bytes.
_FIELD_LENGTH = 200


def describe(name: str, cpu: kp.hal.Cpu) -> dict[str, str]:
    parts = textwrap.wrap(" ".join(sorted(cpu.features)), _FIELD_LENGTH)
    return {
        "machine": name,
        "os": platform.system(),
        "arch": cpu.arch,
        "cpu": cpu.name,
        "num_cpu": str(cpu.usable_cores),
        **{f"features_{number}": part for number, part in enumerate(parts, 1)},
    }


def setup() -> None:
    MachineCollection.load = staticmethod(lambda name, **_: describe(name, kp.cpu()))
    MachineCollection.save = staticmethod(lambda *_, **__: None)

"""Writes GGUF files with the gguf package."""

import gguf
import numpy as np

TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


def random_blocks(name, n, k, seed=0):
    """The package cannot make the K types, but any bytes with finite float16 factors are a block."""
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    random = np.random.default_rng([seed, n, k])
    blocks = random.integers(0, 256, (n * k // weights, size), np.uint8)
    factors = blocks.view(np.float16)[
        :, slice(-1, None) if name == "Q6_K" else slice(1 if "_0" in name else 2)
    ]
    factors[:] = random.normal(0, 0.01, factors.shape) * (random.random(factors.shape) > 0.1)
    return blocks.reshape(n, -1)


def write(path, tensors, fields=(), architecture="llama", **options):
    """`tensors` has an array, or a type's name and its bytes, for each name."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in dict(fields).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        kind, data = tensor if isinstance(tensor, tuple) else (None, tensor)
        writer.add_tensor(name, data, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

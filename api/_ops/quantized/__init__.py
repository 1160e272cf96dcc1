"""The quantised products, and `quantize`."""

BITS = (2, 4, 5, 6, 8)
BLOCK_SIZES = (16, 32, 64, 128, 256, 512)

"""Times kernelpick beside NumPy, PyTorch and ONNX Runtime."""

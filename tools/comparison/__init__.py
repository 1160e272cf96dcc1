"""Times kernelpick beside NumPy, PyTorch, ONNX Runtime and OpenVINO."""

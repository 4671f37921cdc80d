"""ONNX export, int8 graph rewriting and activation calibration. Requires PyTorch."""

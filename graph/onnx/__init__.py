"""Reads ONNX files. Their nodes are traced at one input size, which folds all arithmetic on shapes."""

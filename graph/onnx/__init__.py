"""Reads ONNX files. Their nodes are traced at one input size, which folds all arithmetic on shapes.

The batch axis is dropped, and whole numbers are held as floats. A QDQ file keeps its scales in `Quantized` activations
and in its weights' `levels`. `export` writes a graph back, for quantization and for the benchmarks' peers.
"""

"""Chooses between the GPU and the CPU, and between fp16 and fp32, and falls back at run time."""

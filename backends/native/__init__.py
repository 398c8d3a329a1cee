"""The C backend: Python plans the steps, and C runs them in one call.

- Tensors are channel-last views into one arena, so most slices, reshapes and concatenations copy nothing.
- Activations other than leaky ones take a second pass over each block of outputs, while it is still cached.
- Winograd transforms the weights of deep layers in the cache as it uses them, because a board would otherwise wait for
  memory. The constants of the cost model in convolution.py describe a Pi, but have not been checked on one.
- Other input sizes share the first one's packed weights, arena and threads. Each is planned when it is first needed,
  and the latest 64 are kept.
- Threads claim tiles from an atomic counter, spin briefly and then sleep.

In csrc, simd_<isa>.h defines the vector operations and tile sizes, the .inc files are the kernels, and isa_<isa>.c
joins them into a table. Each isa_<isa>_int8.c multiplies in its own way: by sdot, by widening multiplies on a Pi 4, by
vpdpbusd, or on AVX2 by 16-bit products, which cannot saturate. All make a plain shared library that cffi opens, so one
wheel serves every Python version.
"""

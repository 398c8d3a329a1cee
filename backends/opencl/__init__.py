"""The backend for GPUs. Only `driver` and the modules that run a plan need pyopencl."""

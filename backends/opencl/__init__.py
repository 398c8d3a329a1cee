"""The backend for GPUs. Only `driver` and what runs a plan need pyopencl."""

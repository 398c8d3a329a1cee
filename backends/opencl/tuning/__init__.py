"""Lists, ranks and measures the kernel variants that can run a layer."""

"""What the native and OpenCL backends plan alike: where tensors lie, and which of them are fp16."""

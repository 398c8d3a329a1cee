"""Planning that the native and OpenCL backends share: where tensors are placed, and which of them are fp16."""

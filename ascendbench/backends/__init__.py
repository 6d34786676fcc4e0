"""What differs between NPU, CUDA and CPU tensors. Importing a backend's module imports torch."""

"""Two GPUs, on a stand-in for NVIDIA's driver."""

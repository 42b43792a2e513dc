"""The fast path for inference on a CPU: fused layers, Winograd convolutions, resizing and RoIAlign."""

"""The NMS stage."""

"""Exported graphs, on ONNX Runtime. Nothing here imports torch or Ultralytics."""

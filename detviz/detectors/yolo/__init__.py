"""Ultralytics YOLO, from v5u on."""

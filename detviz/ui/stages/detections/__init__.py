"""The Detections stage."""

"""What the detectors that run on Transformers share."""

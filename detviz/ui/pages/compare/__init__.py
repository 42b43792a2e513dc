"""Two detectors side by side."""

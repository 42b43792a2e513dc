"""Fast R-CNN: selective search, one backbone pass, and RoIPool."""

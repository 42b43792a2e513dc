"""R-CNN: selective search, a CNN pass for each warped region, and SVMs."""

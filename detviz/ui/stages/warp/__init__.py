"""The Warp stage."""

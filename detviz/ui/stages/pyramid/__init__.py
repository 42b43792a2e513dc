"""The Pyramid stage."""

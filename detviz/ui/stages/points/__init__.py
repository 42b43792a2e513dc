"""The Points stage."""

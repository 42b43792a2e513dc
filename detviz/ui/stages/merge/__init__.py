"""The Merge stage."""

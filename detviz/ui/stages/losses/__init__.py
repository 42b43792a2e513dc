"""The Losses stage."""

"""The Queries stage."""

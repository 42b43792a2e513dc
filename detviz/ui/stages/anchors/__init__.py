"""The Anchors stage."""

"""The Input stage."""

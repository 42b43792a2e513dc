"""The Features stage."""

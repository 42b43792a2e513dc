"""The detector protocol, loading, and a folder for each family."""

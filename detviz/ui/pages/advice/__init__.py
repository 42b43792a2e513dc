"""What to do next, and the evidence for it."""

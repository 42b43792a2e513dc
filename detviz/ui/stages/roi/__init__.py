"""The RoI stage."""

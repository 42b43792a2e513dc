"""The Input stage of a detector that runs on tiles."""

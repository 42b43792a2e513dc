"""What the Dataset page and the list of photos work out from the metrics."""

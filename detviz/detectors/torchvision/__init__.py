"""What the families that are built from torchvision share."""

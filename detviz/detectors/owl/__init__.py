"""OWL-ViT and OWLv2, through Transformers."""

"""The view in which a photo is labelled."""

"""RetinaNet: one stage on anchors, trained with focal loss."""

"""Which of the labelled photos are listed and counted."""

from typing import NamedTuple

import numpy as np

from detviz.datasets.tables import Labels


class PhotoFilter(NamedTuple):
    class_name: str | None = None
    """Only photos with a labelled object of this class."""
    split: str | None = None

    def images(self, labels: Labels) -> np.ndarray | None:
        """Their numbers, or None for all. A class or a split that these labels lack filters nothing."""
        images = labels.splits.get(self.split or "")
        if self.class_name in labels.class_names:
            own = np.unique(labels.image_index[labels.classes == labels.class_names.index(self.class_name or "")])
            images = own if images is None else np.intersect1d(images, own)
        return images

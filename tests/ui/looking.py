import numpy as np
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QLabel


def pixels_of(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


def cut_off(window):
    """The texts of labels that reach past their parent's side, or have no width."""
    labels = [label for label in window.findChildren(QLabel) if label.isVisible() and label.text().strip()]
    return [label.text() for label in labels if not label.x() < label.x() + label.width() <= label.parent().width()]

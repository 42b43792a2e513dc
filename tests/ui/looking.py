import numpy as np
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QLabel


def pixels_of(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


def shared_swatches(canvas):
    """The names in the legend that look like another."""
    legend = canvas.captions.legend if canvas.isVisible() else {}
    looks = {name: (ink.colour, ink.dashed and not dot, dot) for name, (ink, dot) in legend.items()}
    return [name for name, look in looks.items() if list(looks.values()).count(look) > 1]


def cut_off(window):
    """The texts of labels that reach past their parent's side, or have no width."""
    labels = [label for label in window.findChildren(QLabel) if label.isVisible() and label.text().strip()]
    return [label.text() for label in labels if not label.x() < label.x() + label.width() <= label.parent().width()]

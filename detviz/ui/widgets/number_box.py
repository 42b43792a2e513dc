"""A field for a number, which takes all that is typed."""

import math
import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QValidator
from PySide6.QtWidgets import QAbstractSpinBox, QDoubleSpinBox

from detviz.ui.widgets.prose import number_text

_LARGEST = 1e12
_GROUPED = re.compile(r"\d{1,3}([,. ]\d{3})+")


class NumberBox(QDoubleSpinBox):
    """Qt's own drops each key that would leave its range or decimals, so that 2000 becomes 200 and 0.001 becomes 0.

    This one has no range of its own, and shows at least `places` decimals. With none, its numbers are whole.
    """

    def __init__(self, places: int) -> None:
        self.places = places
        super().__init__()
        self.setDecimals(12)
        self.setRange(-_LARGEST, _LARGEST)
        self.setSingleStep(10.0**-places)
        self.setKeyboardTracking(False)
        self.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setFixedWidth(48)

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        is_number = self._parse(text) is not None
        return QValidator.State.Acceptable if is_number else QValidator.State.Intermediate, text, position

    def fixup(self, text: str) -> str:
        return text

    def valueFromText(self, text: str) -> float:
        number = self._parse(text)
        # Leaving the field reads its text again, which must not round a value that the user did not touch.
        return self.value() if number is None or text == self.textFromValue(self.value()) else number

    def textFromValue(self, value: float) -> str:
        return number_text(value, self.places)

    def _parse(self, text: str) -> float | None:
        text = text.strip().replace("−", "-")
        is_grouped = not self.places and _GROUPED.fullmatch(text)
        try:
            number = float(re.sub(r"\D", "", text) if is_grouped else text.replace(",", "."))
        except ValueError:
            return None
        if not math.isfinite(number):
            return None
        number = min(max(number, -_LARGEST), _LARGEST)
        return number if self.places else round(number)

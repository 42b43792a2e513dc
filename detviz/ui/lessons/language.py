"""Which language lessons are in."""

from PySide6.QtCore import QLocale

from detviz.errors import InputError
from detviz.workspace.lessons.words import LANGUAGES, Language


def chosen_language(wanted: str | None) -> Language:
    """Without a wish, the first of the system's languages that the lessons have."""
    if wanted and wanted not in LANGUAGES:
        raise InputError(f"{wanted}: no such language. The languages are {', '.join(LANGUAGES)}.")
    codes = [wanted] if wanted else [each.partition("-")[0] for each in QLocale.system().uiLanguages()]
    return next((language for code in codes for language in LANGUAGES if language == code), "en")

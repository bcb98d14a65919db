"""Names the markup that no reader takes, so that it is refused and not read aloud."""

import re

from csm_core.errors import InputError
from csm_core.text.spoken.markup import TAGS

WHOLE_FILES = {
    "a Final Draft file": r"<FinalDraft\b",
    "a web page": r"(?i:<!DOCTYPE html|<html\b)",
    "XML": r"<\?xml\b",
    "RTF": r"\{\\rtf",
    "LaTeX": r"\\documentclass|\\begin\{document\}",
    "a Praat TextGrid": r'File type = "ooText',
    "a file of translations": r'msgid "',
    "YAML": r"(?:- )?(?:speaker|character|role|name): .*\n +(?:text|line|content|dialogue): ",
}
IN_LINES = {
    "a tag": r"<</?\w[^<>]{0,80}>>|"
    r"</?[A-Za-z][\w:-]{0,40}+(?:=[^<>]{1,80}|(?: [\w:-]+=[^<>]{1,200})? ?/?)>",
    "a template's field": r"\{\{[^{}]{1,80}\}\}|\{%[^{}]{1,80}%\}|"
    r"(?<![\w}^])\{\w{1,40}\}|(?<!\d)%[sd]\b",
    "a caption's times": r"\d:\d\d[\d:.,]{0,10} ?--> ?\d",
    "JSON": r'\{ ?"\w{1,40}" ?: ',
    "a table's row": r"^\|.*\|$",
}


def refuse_foreign(text: str) -> None:
    for name, sign in WHOLE_FILES.items():
        if re.search(rf"(?m)^ {{0,8}}(?:{sign})", text[:4000]):
            raise InputError(
                f"The script is {name}, which isn't read. Save it as .docx, .txt, .csv or Fountain."
            )


def unknown_markup(text: str) -> str:
    """What is wrong with a line that is to be spoken, if anything is."""
    for name, sign in IN_LINES.items():
        if found := re.search(sign, re.sub(TAGS, " ", text)):
            return f"{found[0][:40]} is {name}, which would be read aloud. Remove it."
    return ""

"""Recognizes the files and the markup that no format reads, so that they aren't read aloud."""

import re

from csm_core.errors import InputError
from csm_core.text.spoken.markup import FORMATTING_TAG

SEARCHED_CHARACTERS = 4000  # how much of a file's start is searched to tell its kind

#: For each kind of file, this has a pattern with which one of its first rows begins.
UNSUPPORTED_FILES = {
    "a Final Draft file": r"<FinalDraft\b",
    "a web page": r"(?i:<!DOCTYPE html|<html\b)",
    "XML": r"<\?xml\b",
    "RTF": r"\{\\rtf",
    "LaTeX": r"\\documentclass|\\begin\{document\}",
    "a Praat TextGrid": r'File type = "ooText',
    "a file of translations": r'msgid "',
    "YAML": r"(?:- )?(?:speaker|character|role|name): .*\n +(?:text|line|content|dialogue): ",
}
#: For each kind of markup, this has a pattern that finds it within a line.
UNSUPPORTED_MARKUP = {
    "a tag": (
        r"<</?\w[^<>]{0,80}>>|"  # <<jump A>>
        r"</?[A-Za-z][\w:-]{0,40}+(?:=[^<>]{1,80}|(?: [\w:-]+=[^<>]{1,200})? ?/?)>"  # <color=red>
    ),
    "a template's field": (
        r"\{\{[^{}]{1,80}\}\}|\{%[^{}]{1,80}%\}|"  # {{name}}, {% if x %}
        r"(?<![\w}^])\{\w{1,40}\}|(?<!\d)%[sd]\b"  # {name}, %s
    ),
    "a caption's times": r"\d:\d\d[\d:.,]{0,10} ?--> ?\d",
    "JSON": r'\{ ?"\w{1,40}" ?: ',
    "a table's row": r"^\|.*\|$",
}


def refuse_unsupported_file(text: str) -> None:
    """Raise an InputError if the text is a kind of file that no format reads."""
    top = text[:SEARCHED_CHARACTERS]
    for kind, pattern in UNSUPPORTED_FILES.items():
        if re.search(rf"(?m)^ {{0,8}}(?:{pattern})", top):
            raise InputError(
                f"The script is {kind}, which isn't read. Save it as .docx, .txt, .csv or Fountain."
            )


def refuse_unsupported_markup(text: str) -> None:
    """Raise an InputError if a line holds markup that may stand for words or for a speaker."""
    unformatted = re.sub(FORMATTING_TAG, " ", text)
    for kind, pattern in UNSUPPORTED_MARKUP.items():
        if match := re.search(pattern, unformatted):
            raise InputError(f"{match[0][:40]} is {kind}, whose meaning isn't known. Remove it.")

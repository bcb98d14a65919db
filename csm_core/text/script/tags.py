"""Speakers as tags within the text: `[S1] Hello. [S2] Hi.`, or `<Person1>Hello.</Person1>`."""

import re

from csm_core.text.script.reading import Line, Reading

NUMBERED = r"(?:S|SPK|[Ss]peaker|SPEAKER|[Pp]erson)[ _]?\d{1,2}"
BRACKETS = re.compile(rf"\[({NUMBERED})\]:?")
CLOSING = re.compile(r"</([A-Z][a-z][\w ]{0,30}|host|guest|[Ss]peaker\d\d?|[Pp]erson\d\d?)>")


def read_tags(reading: Reading, _insists: bool) -> bool:
    text = reading.text
    if names := {*CLOSING.findall(text), *re.findall(rf"<({NUMBERED})>", text)}:
        tags = re.compile(r"<(?P<closes>/?)(?P<name>[\w ]{1,32})>")
    elif BRACKETS.match(text.lstrip()) or any(
        len(BRACKETS.findall(row)) > 1 for row in reading.rows
    ):
        tags = re.compile(rf"(?P<closes>)\[(?P<name>{NUMBERED})\]:?")
    else:
        return False
    speaker, start, number = "", 0, 1
    for tag in [*(t for t in tags.finditer(text) if not names or t["name"] in names), None]:
        said = text[start : tag.start() if tag else None]
        if not speaker:
            reading.leave_out(said)
        elif said.strip():
            reading.lines.append(Line(number, speaker, " ".join(said.split())))
        if tag and tag["closes"] and tag["name"] != speaker:
            reading.leave_out(tag["name"])
        if tag:
            speaker, start = "" if tag["closes"] else tag["name"], tag.end()
            number += said.count("\n")
    return True

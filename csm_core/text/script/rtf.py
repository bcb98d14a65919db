"""Turns RTF into plain text.

striprtf's patterns for fonts and links take hours on a few kilobytes that nearly match them, so
both are put into a harmless form before it sees them.
"""

import re

from striprtf.striprtf import font_table_group, remove_pict_groups, rtf_to_text

from csm_core.text.script.budget import Budget

#: Matches an entry of the font table, such as `\f1\fnil\fcharset204`: its number and charset.
FONT = re.compile(r"\\f(\d++)(?:(?!\\f\d)[^;])*?\\fcharset(\d+)")
FIELD_START = re.compile(r"(?i)\{\\field(?=\{)")
#: Matches `{\field{\*\fldinst{HYPERLINK "address"}}{\fldrslt text}}`.
LINK = re.compile(
    r'(?i)\{\\field\{\s*+\\\*\\fldinst\{[^{}\n]{0,200}?HYPERLINK\s(?P<address>"[^{}\n]{0,2000}")\}\}'
    r"\s*+\{\S{0,200}+\s++(?:(?!\\field).){0,2000}?\}{2,3}"
)


def rtf_text(data: bytes, budget: Budget) -> str:
    """Return the text, in which each link is followed by its address in brackets."""
    rtf = remove_pict_groups(data.decode("cp1252", "replace"))
    budget.markup.charge(rtf.count("{"))
    rtf = _with_plain_font_table(rtf)
    rtf = LINK.sub(r"\g<0>(\g<address>)", rtf)
    # A line break after "{\field" means nothing in RTF, but keeps striprtf's slow pattern for links
    # from matching.
    rtf = FIELD_START.sub("\\g<0>\n", rtf)
    return str(rtf_to_text(rtf, errors="replace"))


def _with_plain_font_table(rtf: str) -> str:
    """Keep only each font's number and character set, which say how its text is encoded."""
    table = font_table_group(rtf)
    if not table:
        return rtf
    fonts = (rf"\f{number}\fcharset{charset} font;" for number, charset in FONT.findall(table))
    return rtf.replace(table, "{\\fonttbl" + "".join(fonts) + "}", 1)

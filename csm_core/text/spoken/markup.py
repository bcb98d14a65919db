"""Rewrites what is written for the eye: typography, LaTeX, Markdown, and mail and web addresses.

The rules apply in the order of this file.
"""

import html
import re
import unicodedata

from csm_core.text.asides import LINK_TARGET
from csm_core.text.machine_text import without_tags
from csm_core.text.spoken.numbers import say_digits
from csm_core.text.spoken.rules import Match, Rules, pad_with_spaces, text_before, word_table

TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u00b4", "'")  # apostrophes and single quotes
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u2039\u203a", '"')  # other quotation marks
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")  # hyphens, short dashes and minus
    | dict.fromkeys("\u2014\u2015", " -- ")  # long dashes
    # Invisible characters, the modifiers of emoji, and the signs of trademarks.
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff\ufe0f\u20e3\u2122\u00ae", "")
    | {"\u00ba": "\u00b0"}  # the ordinal indicator, which people type for a degree sign
    | {"\u3002": "."}  # the ideographic full stop
    # Without the space, normalization would turn "2½" into "21/2".
    | {fraction: f" {fraction}" for fraction in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
)
FRACTION_SLASH = "\u2044"
#: Matches a raised number, in HTML's tag or in Unicode's own characters.
SUPERSCRIPT = re.compile(
    r"(?i)<sup>\[?(?P<tagged>[-\u2212]?\d[\d,]{0,12}|n)\]?</sup>"
    r"|\u207b?[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]++"
)
#: Matches the end of what a power follows: a number, a bracket, a variable, a unit, or a word after
#: a sign of arithmetic. After anything else, a raised number is the mark of a footnote.
BEFORE_A_POWER = re.compile(r"(?:[\d)]|\b[^\W\d]{1,3}|[\d=*/+\u00d7] ?[^\W\d]+)$")

ADDRESS_WORDS = word_table(
    ". dot, @ at, / slash, - dash, _ underscore, + plus, : colon, ? question mark, = equals, "
    "& and, # hash, % percent, ~ tilde, www W W W"
)
TOP_LEVEL_DOMAINS = "com|org|net|edu|gov|io|ai|co|dev|app|info|uk|de|fr|ca|eu|tv"
FILE_EXTENSIONS = "txt|pdf|csv|json|py|js|html|md|wav|mp3|mp4|png|jpg|docx?|xlsx?|zip"

#: Matches the tags of HTML and SSML that only say how their words look or sound.
FORMATTING_TAG = (
    r"(?i:</?(?:b|i|u|em|strong|p|br|span|code|mark|sup|small|speak|s|prosody|emphasis|say-as|sub|"
    r"phoneme|lang)(?: [\w:-]+=[^<>]{1,200})? ?/?>)"
)

SILENT_LATEX_COMMANDS = dict.fromkeys(
    ["left", "right", "text", "mathrm", "mathbf", "quad", "displaystyle", "boxed"], ""
)
LATEX_COMMANDS = SILENT_LATEX_COMMANDS | word_table(
    "times|cdot times, div divided by, pm plus or minus, le|leq <=, ge|geq >=, ne|neq !=, "
    "approx approximately, infty infinity, sqrt the square root of, sum the sum of, sin sine, "
    "cos cosine, tan tangent, to|rightarrow to, circ degrees, ldots|dots|cdots ..."
)

rules = Rules()


def to_plain_text(text: str) -> str:
    """Return the text as one line with plain characters, in which no markup is left."""
    text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), text)
    text = SUPERSCRIPT.sub(_superscript, text)
    text = unicodedata.normalize("NFKC", text.translate(TYPOGRAPHY))
    text = text.replace(FRACTION_SLASH, "/")
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)  # any alphabet's digits, as 0 to 9
    lines = [" ".join(line.split()) for line in text.splitlines()]
    return rules.apply("\n".join(lines))


def _superscript(match: Match) -> str:
    """Rewrite a power as "^3", and drop the mark of a footnote."""
    number = unicodedata.normalize("NFKC", match["tagged"] or match[0])
    if number == "1" or not BEFORE_A_POWER.search(text_before(match)):
        return ""
    return f"^{number}"


rules.replace(r"(?<=[a-z]{2})-\n(?=[a-z])", "")  # a word that a line break has cut


# LaTeX


def _formula(match: Match) -> str:
    """Rewrite a LaTeX formula as words and plain signs. Later rules spell out the signs."""
    displayed, bracketed, inline = match.groups()
    looks_like_latex = not inline or re.search(r"[\\^=_]|^[a-z]$", inline)
    if not looks_like_latex:  # the dollar signs are those of two prices
        return match[0]
    text = displayed or bracketed or inline
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r" \1 over \2 ", text)
    text = re.sub(r"\\([A-Za-z]+)", _latex_command, text)
    text = re.sub(r"\^\{([^{}]*)\}", r"^\1 ", text)  # "x^{10}"
    text = text.replace("-", " minus ").replace("_", " sub ")
    text = re.sub(r"(?<=\d)(?=[A-Za-z])", " ", text)  # so that the m of "2m" is no unit
    return re.sub(r"[{}]|\\\W", " ", text)


def _latex_command(match: Match) -> str:
    """Return the words for a command. An unknown one, such as "pi", is said by its name."""
    name = match[1]
    return f" {LATEX_COMMANDS.get(name, name)} "


rules.replace(
    r"\$\$([^$]{1,300})\$\$"  # $$...$$
    r"|\\[(\[]((?:(?!\\[()\[\]]).){1,300})\\[)\]]"  # \(...\) or \[...\]
    r"|\$(?! )([^$\n]{1,200})(?<! )\$(?!\d)",  # $...$
    _formula,
)
rules.replace(r"\\boxed(?=\{)", "")


# Markdown, HTML and emoticons


def _heading_or_list_item(match: Match) -> str:
    """Drop the mark of a heading or a list's item, and end it with a stop so that it pauses."""
    text = match[1]
    return f"{text}." if text[-1:].isalnum() else text


# A footnote's mark: "rose[3]", "rose.[^3]".
rules.replace(r"(?<=[a-z]{2})\[\^?\d{1,3}\]|(?<=[.,?!\"\]])\[\^?\d{1,3}\]", "")
rules.replace(r"\u3010\d[\d:]{0,10}\u2020[^\u3011]{0,200}\u3011", "")  # ChatGPT's mark of a source
rules.replace(r"(?<=[^\W_]|[:`*])\n(?=\d\d?[.)] )", ".\n")  # the line before a numbered item
rules.replace(r"(?m)^(?:#{1,6}|[-*+\u2022]) (.*)$", _heading_or_list_item)
rules.replace(r"(?m)^(?:> )+|^[-*_=]{3,}$", "")  # a quotation's marks, or a horizontal rule
rules.replace(r"(?<=\w)\n\n", ". ")  # a paragraph that ends without a stop
rules.replace(r"\s+", " ")
# Of a link or a picture, only the text is said. Of SSML's <sub>, only the alias is.
rules.replace(rf"!\[([^\[\]]{{0,200}})\]{LINK_TARGET}", r"\1")  # first, as it may be in a link
rules.replace(rf"\[([^\[\]]{{0,200}})\]{LINK_TARGET}", r"\1")
rules.replace(r"""<sub alias=["']([^<>"']{1,200})["']>[^<>]{0,200}</sub>""", r"\1")
rules.replace(r"<((?:https?://|[\w.+-]{1,64}+@)[^<>\s]{1,500}+)>", r"\1")  # "<jo@example.com>"
rules.replace(r"(?i)(?<=\d)<sup>(st|nd|rd|th)</sup>", r"\1")
rules.replace(FORMATTING_TAG, " ")
rules.replace(r"(?s).+", lambda text: without_tags(text[0]))
rules.replace(r"\\(?=[*_#.!+()\[\]-])", "")  # Markdown's escapes
rules.replace(
    r"(?<=\d) ?\* ?(?=\(?\d)"  # "3*4"
    r"|(?<=\d\))\*(?=\(?\d)"  # "(2+3)*4"
    r"|(?<=[\w)]) \* (?=[$£€(]?\d)"  # "boxes * $2"
    r"|(?<=[\d)]) \* (?=[\w($£€])",  # "2 * price"
    " times ",
)
rules.replace(r"[*`]+|~~", "")  # the marks of emphasis, code and struck-out text
rules.replace(r"(?<!\S)(?:[:;]-?[()DP]|<3)(?!\S)", "")  # ":)", ";-P", "<3"
rules.replace(r"\b(I|[Ww]e) ?[\u2764\u2665] ?", r"\1 love ")  # a heart after "I" or "we"


# Addresses


def _address(match: Match) -> str:
    """Spell out an address or a file's name, as in "jo at example dot com"."""
    address = re.sub(r"^https?://|/$", "", match[0])
    pieces = re.findall(r"\d+|[^\W\d_]+|.", address)  # digits, letters, or one other character
    words = [
        say_digits(piece) if piece.isdigit() else ADDRESS_WORDS.get(piece, piece)
        for piece in pieces
    ]
    return pad_with_spaces(match, " ".join(words))


_HOST = r"[\w-]{1,63}+(?:\.[\w-]{1,63}+){0,5}"
_PATH = r"(?:[/:?][\w/:?=&#%~+.-]{0,300}[\w/])?/?"
rules.replace(rf"(?<![\w.+-])[\w.+-]{{1,64}}+@{_HOST}", _address)  # "jo@example.com"
rules.replace(rf"\b(?:https?://|www\.){_HOST}{_PATH}", _address)  # "https://example.com/a"
rules.replace(  # "example.com", "notes.txt"
    rf"(?<![\w.-]){_HOST}\.(?:{TOP_LEVEL_DOMAINS}|{FILE_EXTENSIONS})\b{_PATH}", _address
)

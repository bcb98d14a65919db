"""What is written for the eye: typography, Markdown, and addresses of mail and the web."""

import html
import re
import unicodedata

from csm_core.text.spoken.numbers import digits
from csm_core.text.spoken.rules import Match, Rules, spaced, table

TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb\u2039\u203a", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u2014\u2015", " -- ")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff\ufe0f\u20e3\u2122\u00ae", "")
    | {"\u00b2": " squared", "\u00b3": " cubed", "\u00ba": "\u00b0", "\u3002": "."}
    | {fraction: f" {fraction}" for fraction in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
)
IN_ADDRESSES = table(
    ". dot, @ at, / slash, - dash, _ underscore, + plus, : colon, ? question mark, = equals, "
    "& and, # hash, % percent, ~ tilde"
)
DOMAINS = "com|org|net|edu|gov|io|ai|co|dev|app|info|uk|de|fr|ca|eu|tv"
FILES = "txt|pdf|csv|json|py|js|html|md|wav|mp3|mp4|png|jpg|docx?|xlsx?|zip"
#: HTML's and SSML's that only say how their words look or sound.
TAGS = (
    r"(?i:</?(?:b|i|u|em|strong|p|br|span|code|mark|sup|small|speak|s|prosody|emphasis|say-as|sub|"
    r"phoneme|lang)(?: [\w:-]+=[^<>]{1,200})? ?/?>)"
)
LATEX = table(
    "times|cdot times, div divided by, pm plus or minus, le|leq <=, ge|geq >=, ne|neq !=, "
    "approx approximately, infty infinity, sqrt the square root of, sum the sum of, sin sine, "
    "cos cosine, tan tangent, to|rightarrow to, circ degrees, ldots|dots|cdots ..."
) | dict.fromkeys(
    ["left", "right", "text", "mathrm", "mathbf", "quad", "displaystyle", "boxed"], ""
)

rules = Rules()


def plain(text: str) -> str:
    text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFKC", text.translate(TYPOGRAPHY)).replace("\u2044", "/")
    text = re.sub(r"\d", lambda match: str(int(match[0])), text)  # any script's digits
    lines = [" ".join(line.split()) for line in text.splitlines()]
    return rules("\n".join(lines))


def _formula(match: Match) -> str:
    text = next(filter(None, match.groups()))
    if match[3] and not re.search(r"[\\^=_]|^[a-z]$", text):  # two prices
        return match[0]
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r" \1 over \2 ", text)
    text = re.sub(r"\\([A-Za-z]+)", lambda m: f" {LATEX.get(m[1], m[1])} ", text)
    text = re.sub(r"\^\{([^{}]*)\}", r"^\1 ", text).replace("-", " minus ").replace("_", " sub ")
    return re.sub(r"[{}]|\\\W", " ", re.sub(r"(?<=\d)(?=[A-Za-z])", " ", text))


rules.replace(r"(?<=[a-z]{2})-\n(?=[a-z])", "")
rules.replace(
    r"\$\$([^$]{1,300})\$\$|\\[(\[]((?:(?!\\[()\[\]]).){1,300})\\[)\]]|"
    r"\$(?! )([^$\n]{1,200})(?<! )\$(?!\d)",
    _formula,
)
rules.replace(r"\\boxed(?=\{)", "")
rules.replace(r"(?<=[a-z]{2})\[\^?\d{1,3}\]|(?<=[.,?!\"\]])\[\^?\d{1,3}\]", "")  # a footnote's mark
# A heading or an item of a list ends with a pause.
rules.replace(r"(?m)^(?:#{1,6}|[-*+\u2022]) (.*)$", lambda m: m[1] + "." * m[1][-1:].isalnum())
rules.replace(r"(?m)^(?:> )+|^[-*_=]{3,}$", "")
rules.replace(r"(?<=\w)\n\n", ". ")
rules.replace(r"\s+", " ")
rules.replace(r"!?\[([^\[\]]{1,200})\]\((?:https?:|/|#)[^()\s]{0,500}\)", r"\1")
rules.replace(r"""<sub alias=["']([^<>"']{1,200})["']>[^<>]{0,200}</sub>""", r"\1")
rules.replace(TAGS, " ")
rules.replace(
    r"(?<=\d) ?\* ?(?=\(?\d)|(?<=\d\))\*(?=\(?\d)|"
    r"(?<=[\w)]) \* (?=[$£€(]?\d)|(?<=[\d)]) \* (?=[\w($£€])",
    " times ",
)
rules.replace(r"[*`]+|~~", "")
rules.replace(r"(?<!\S)(?:[:;]-?[()DP]|<3)(?!\S)", "")
rules.replace(r"\b(I|[Ww]e) ?[\u2764\u2665] ?", r"\1 love ")


def _address(match: Match) -> str:
    bare = re.sub(r"^https?://|/$", "", match[0])
    words = IN_ADDRESSES | {"www": "W W W"}
    pieces = re.findall(r"\d+|[^\W\d_]+|.", bare)
    return spaced(match, " ".join(digits(p) if p.isdigit() else words.get(p, p) for p in pieces))


_HOST = r"[\w-]{1,63}+(?:\.[\w-]{1,63}+){0,5}"
_PATH = r"(?:[/:?][\w/:?=&#%~+.-]{0,300}[\w/])?/?"
rules.replace(rf"(?<![\w.+-])[\w.+-]{{1,64}}+@{_HOST}", _address)
rules.replace(rf"\b(?:https?://|www\.){_HOST}{_PATH}", _address)
rules.replace(rf"(?<![\w.-]){_HOST}\.(?:{DOMAINS}|{FILES})\b{_PATH}", _address)

"""Powers, and the signs that are read in one way in a sum and in another in a sentence."""

import re

from csm_core.text.spoken.rules import Match, Rules, following, preceding

rules = Rules()


def _is_in_a_sum(match: Match) -> bool:
    around = preceding(match, 20) + match[0] + following(match, 20)
    return bool(
        re.search(r"[\w)] ?[=^] ?[\w(-]|[\da-z)] [+*] [\d(]|\d ?\+ ?\d| times \d| squared", around)
    )


def _dash(match: Match) -> str:
    """A range rises, and a score has its verb."""
    pair = (
        re.search(r"(?<![\d:-])(\d{1,9})$", preceding(match)),
        re.match(r"\d{1,9}(?![\d:]| ?-|\w| ?[ap]\.?m)", following(match)),
    )
    before = preceding(match, 40)
    falls = pair[0] and pair[1] and int(pair[0][1]) > int(pair[1][0]) and len(pair[0][1]) != 4
    is_score = re.search(
        r"(?i)\b(?:w[io]ns?|lost|beat|scored?|led|leads?|from|open|hours)\b", before
    )
    is_asked = re.search(r"(?i)\b(?:what(?: is|'s)|calculate|much is) [\d.,]+$", before)
    is_minus = is_asked or (match[0] == " - " and (_is_in_a_sum(match) or (falls and not is_score)))
    return " minus " if is_minus else match[0]


rules.replace(r"(?:(?<=[\d)])|(?<=\b[a-z])|(?<=\d[a-z]))(?: - |-)(?=[\d(]|[a-z]\b(?!'))", _dash)
rules.replace(
    r"(?<=\d)x\b",
    lambda match: " x" if _is_in_a_sum(match) and not re.match(r" ?\d", following(match)) else "x",
)
rules.replace(
    r"(?<=\d )([kcm]?m|ft|mi)([23])\b|(?<=\d)([kcm]?m|ft|mi)([23])\b",
    lambda m: f"{m[1] or m[3]}^{m[2] or m[4]}",
)
rules.replace(
    r"(?<=[\w)]) ?\^ ?([23])(?![\d]|\.\d)", lambda m: " squared " if m[1] == "2" else " cubed "
)
rules.replace(r"(?<=[\w)])\^(?=-?[\w(])", " to the power of ")
rules.replace(r"(?<=[\d)]) / (?=[\d(])", " divided by ")
rules.replace(r"(?<=\d)!(?= ?=)", " factorial")
rules.replace(r"(?<![\w.])(\d(?:\.\d{1,9})?)e([+-]?\d{1,3})\b", r"\1 times 10 to the power of \2")

"""Removes what a language model writes for machines: its thinking, its tools, code and tags.

None of that is ever spoken, whether it comes in Talk, through an API or pasted into a line.
"""

import re
from typing import NamedTuple

#: The names of the tags whose content is no part of the answer.
HIDDEN_TAGS = (
    r"(?:seed:)?think(?:ing)?|thoughts?|reasoning|reflection|scratchpad|"
    r"tool_(?:calls?|use|code|results?|responses?|outputs?)|function_(?:calls?|results?)"
)
_ATTRIBUTES = r"""(?:\s+[\w:-]{1,40}+(?:\s?=\s?(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++))?){0,20}+"""
#: Matches a mark that opens or closes a hidden block, as the various families of models write it.
BLOCK_MARK = re.compile(
    rf"""(?ix)
    (?<!`)(?:  # In backticks, a mark is only talked about.
    (?P<opening>
        <(?:{HIDDEN_TAGS}){_ATTRIBUTES}\s*>
      | <details\b[^<>]{{0,200}}\btype=["']?(?:reasoning|tool_calls|code_interpreter)[^<>]{{0,500}}>
      | (?-i:\[THINK\]) | \u25c1think\u25b7
      | <\|begin_of_thought\|> | <\|channel\|?>(?:analysis|thought|commentary)
      | \AThinking\.\.\.(?=\r?\n)  # as Ollama's command prints it
    )
    | </(?:{HIDDEN_TAGS})>
    | (?P<closes_only_if_open> </details> | <\|end\|> )
    | (?-i:\[/THINK\]) | \u25c1/think\u25b7
    | <\|end_of_thought\|> | <channel\|> | \.\.\.done[ ]thinking\.
    )
    """
)
#: Matches a block of code between Markdown's fences. Its closing fence may be missing.
#: A fence of tildes must name its language, since writers also divide scenes with those.
FENCED_CODE = re.compile(r"(?ms)(?P<fence>```++|^~~~++(?=[a-z])).*?(?:(?P<closing>(?P=fence))|\Z)")
#: Matches a tag of XML or HTML, or a special token such as <|im_end|> with any role after it.
TAG = re.compile(
    r"<(?P<slash>/)?(?P<name>[A-Za-z][\w:-]{0,40}+)"
    r"(?P<rest>=[^<>]{1,80}+|\s[\w:-]{1,40}+\s?=[^<>]{1,500}+|\s?/)?>"
    r"|<\|(?:im_start|start|channel)\|>\w{0,20}|<\|[^<>|]{1,40}+\|>"
)
#: Matches the end of a word, or the "+" of "<Ctrl>+<C>", before a tag.
WITHIN_SENTENCE = re.compile(r"[\w+] *`?$")
CONTEXT_CHARACTERS = 3


class Separated(NamedTuple):
    """A text without its hidden blocks, and what those held."""

    shown: str
    hidden: list[str]
    is_unfinished: bool  # whether the text ends inside a block


def split_off_thinking(text: str) -> Separated:
    """Take a language model's thinking and its calls of tools out of a text.

    The opening or the closing mark may be missing. A block leaves its line breaks behind, so that
    the text keeps its line numbers.
    """
    shown = []
    hidden = []
    start = 0  # of the text that is neither shown nor hidden yet
    is_inside = False
    for mark in BLOCK_MARK.finditer(text):
        if mark["closes_only_if_open"] and not is_inside:
            continue
        part = text[start : mark.start()]
        lacks_opening_mark = start == 0 and not mark["opening"]
        if is_inside or lacks_opening_mark:
            hidden.append(part)
            part = " " + "\n" * part.count("\n")
        shown.append(part)
        start = mark.end()
        is_inside = bool(mark["opening"])
    if is_inside:
        hidden.append(text[start:])
    else:
        shown.append(text[start:])
    return Separated("".join(shown), [part for part in hidden if part.strip()], is_inside)


def split_off_thinking_and_code(text: str) -> Separated:
    """Take the thinking, the calls of tools and the blocks of code out of a text."""
    shown, hidden, is_unfinished = split_off_thinking(text)
    for block in FENCED_CODE.finditer(shown):
        hidden.append(block[0])
        is_unfinished = is_unfinished or not block["closing"]
    return Separated(FENCED_CODE.sub("\n\n", shown), hidden, is_unfinished)


def first_block_mark(text: str) -> re.Match[str] | None:
    """Find the first mark that opens or closes a hidden block. Its group "opening" tells which."""
    marks = (mark for mark in BLOCK_MARK.finditer(text) if not mark["closes_only_if_open"])
    return next(marks, None)


def mark_to_close(text: str) -> str:
    """Return the mark that closes a block which the text's last characters open, or else ""."""
    for mark in BLOCK_MARK.finditer(text):
        closing = f"{mark[0][0]}/{mark[0][1:]}"  # "</think>" for "<think>"
        if mark.end() == len(text) and BLOCK_MARK.fullmatch(closing):
            return closing
    return ""


def without_tags(text: str) -> str:
    """Remove the tags from a text, and keep the words between them.

    A lone word in angle brackets that stands within a sentence stays, as in "Press <Enter> now".
    """
    closed_names = {tag["name"].lower() for tag in TAG.finditer(text) if tag["slash"]}

    def replacement(tag: re.Match[str]) -> str:
        name = tag["name"]
        is_lone = name and not (tag["slash"] or tag["rest"] or name.lower() in closed_names)
        before = text[max(tag.start() - CONTEXT_CHARACTERS, 0) : tag.start()]
        is_within_sentence = bool(WITHIN_SENTENCE.search(before))
        return f" {name} " if is_lone and is_within_sentence else " "

    return TAG.sub(replacement, text)

"""Reads the format "json": a list of objects that each have a speaker and a text, or JSON Lines.

The objects are read as the records of a table, whose header has all of their keys.
"""

import json
import re
from typing import Any

from csm_core.text.script.columns import find_columns, used_indices
from csm_core.text.script.evidence import Mark, judge_lines
from csm_core.text.script.state import ParseState, join_notes
from csm_core.text.script.subtitles import join_captions
from csm_core.text.script.table_records import read_records

#: Matches `[{"`, `[["`, `["Hi",` or `{"`, with which a script begins, but not `[A door opens.]`.
JSON_START = re.compile(r"""\s*(?:\[\s*(?:\{\s*["'}]|\[\s*"|"(?:[^"\\]|\\.)*+"\s*,)|\{\s*["'])""")
COMMENT_ROW = re.compile(r"(?m)^[ \t]*+(?://|#).*")
START_OF_VALUE = re.compile(r"[^\s,]")  # spaces and commas may stand between the values
#: A list under one of these keys is preferred to a longer one, which may hold single words.
PREFERRED_LIST_KEYS = ("utterances", "segments", "messages")
#: Entries that have one of these keys are captions, and so may be parts of sentences.
CAPTION_KEYS = {"start", "offset", "start_time", "startTime"}
MAX_GROUP_LEVELS = 3  # such as the episodes, acts and scenes in which the lines stand
MAX_KEYS = 100  # JSON whose entries have more distinct keys than this is refused

#: The number is the value's row in the file, or minus its place in a JSON list. Both count from 1.
NumberedValue = tuple[int, Any]


def read_json(state: ParseState, is_forced: bool) -> bool:
    """Read the script if it is JSON, and return whether it is."""
    text = COMMENT_ROW.sub("", state.text)
    if not is_forced and not JSON_START.match(text):
        return False
    state.leave_out(" ".join(COMMENT_ROW.findall(state.text)))
    try:
        values = _decode_values(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it can't be read")
        state.report(getattr(error, "lineno", 1), f"it isn't valid JSON ({cause}). Mend that.")
        return True
    if len(values) == 1:  # it isn't JSON Lines, so the entries are within the one value
        _, document = values[0]
        entries = _find_entries(state, document)
        values = [(-place, entry) for place, entry in enumerate(entries, start=1)]
    values = _without_groups(state, values)

    objects = [(number, _cells_by_key(value)) for number, value in values]
    header = list(dict.fromkeys(key for _, cells in objects for key in cells))
    if len(header) > MAX_KEYS:
        state.report(0, "its JSON has no list of objects with a speaker and a text.")
    elif objects:
        state.budget.cells.charge(len(objects) * len(header))
        records = ((number, _in_header_order(cells, header)) for number, cells in objects)
        read_records(state, header, records, header_number=0)
    judge_lines(state, Mark.FIELD)
    if not CAPTION_KEYS.isdisjoint(header):
        captions = state.lines
        state.lines = []
        join_captions(state, captions)
    return True


def _without_groups(state: ParseState, values: list[NumberedValue]) -> list[NumberedValue]:
    """If each value holds a list of lines, as a data set's conversations do, return those lines."""
    for _level in range(MAX_GROUP_LEVELS):
        if not all(_is_group(value) for _, value in values):
            break
        if len(values) > 1:
            count = f"{len(values):,} conversations or scenes, one after another"
            state.column_summary = join_notes([state.column_summary, count])
        values = [
            (number, entry) for number, value in values for entry in _find_entries(state, value)
        ]
    return values


def _is_group(value: Any) -> bool:
    """Tell whether a value holds a list of entries, and has no text of its own."""
    if not isinstance(value, dict):
        return _is_list_of_entries(value)
    has_text = find_columns(list(_cells_by_key(value)), chosen={})["text"]
    return not has_text and any(map(_is_list_of_entries, value.values()))


def _decode_values(text: str) -> list[NumberedValue]:
    """Decode one JSON value after another, each with the number of the row on which it begins."""
    decoder = json.JSONDecoder(strict=False)
    values = []
    number = 1
    start = 0
    end = 0
    while next_value := START_OF_VALUE.search(text, end):
        number += text.count("\n", start, next_value.start())
        start = next_value.start()
        value, end = decoder.raw_decode(text, start)
        values.append((number, value))
    return values


def _find_entries(state: ParseState, document: Any) -> list[Any]:
    """Return the script's list, which an object may hold beside its title and the like."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    lists = {key: value for key, value in document.items() if _is_list_of_entries(value)}
    if not lists:
        return [document]

    preferred_keys = [key for key in PREFERRED_LIST_KEYS if key in lists]
    if preferred_keys:
        chosen_key = preferred_keys[0]
    else:
        chosen_key = max(lists, key=lambda key: len(_as_cell(lists[key])))
    if (which_list := f"the list {chosen_key}") not in state.column_summary:
        state.column_summary = join_notes([state.column_summary, which_list])
    for key, value in document.items():
        if key != chosen_key:
            state.leave_out(f"{key}: {_as_cell(value)}")
    return lists[chosen_key]


def _is_list_of_entries(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _cells_by_key(entry: Any) -> dict[str, str]:
    """Flatten one entry: an object, a pair of a speaker and a text, or a text alone."""
    if isinstance(entry, dict) and _is_name_with_text(entry):
        [(name, text)] = entry.items()
        fields = {"speaker": name, "text": text}
    elif isinstance(entry, dict):
        fields = entry
    elif isinstance(entry, list) and len(entry) == 2:
        fields = {"speaker": entry[0], "text": entry[1]}
    elif isinstance(entry, str):
        fields = {"text": entry}
    else:
        fields = {"item": entry}

    cells = {}
    for key, value in fields.items():
        if key == "content" and _is_list_of_text_parts(value):
            cells[key] = _as_cell(" ".join(_as_cell(part["text"]) for part in value))
        elif isinstance(value, dict | list):
            # A nested value is never a text, so give it a title that matches no known column.
            plural_key = key if key.endswith("s") else f"{key}s"
            cells[f"nested {plural_key}"] = _as_cell(value)
        else:
            cells[key] = _as_cell(value)
    return cells


def _is_name_with_text(entry: dict[str, Any]) -> bool:
    """Tell whether an object is such as {"Ann": "Hello"}, whose one key is no column's title."""
    if len(entry) != 1 or not all(isinstance(value, str) for value in entry.values()):
        return False
    return not used_indices(find_columns(list(entry), chosen={}))


def _is_list_of_text_parts(content: Any) -> bool:
    """Tell whether a message's content is `[{"type": ..., "text": ...}]`, as chat APIs give it."""
    if not isinstance(content, list):
        return False
    return all(isinstance(part, dict) and part.keys() == {"type", "text"} for part in content)


def _in_header_order(cells: dict[str, str], header: list[str]) -> list[str]:
    return [cells.get(key, "") for key in header]


def _as_cell(value: Any) -> str:
    """Return any value as one line of text. A lone surrogate becomes a question mark."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return " ".join(text.encode(errors="replace").decode().split())

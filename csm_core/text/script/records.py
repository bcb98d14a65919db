"""JSON and JSON Lines: a list of objects, each with a speaker and a text."""

import json
import re
from typing import Any

from csm_core.text.script.columns import read_records
from csm_core.text.script.reading import Reading

OPENING = re.compile(r"""\s*(?:\[\s*(?:\{\s*["'}]|\[\s*")|\{\s*["'])""")
COMMENT = re.compile(r"(?m)^[ \t]*+(?://|#).*")
LISTS = ("utterances", "segments", "messages")  # beside which a longer one may hold single words
MOST_KEYS = 100
_SPACE = re.compile(r"[\s,]*")


def read_json(reading: Reading, insists: bool) -> bool:
    text = COMMENT.sub("", reading.text)
    if not (insists or OPENING.match(text)):
        return False
    reading.leave_out(" ".join(COMMENT.findall(reading.text)))
    values, end, number = [], 0, 1
    try:
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            number += text.count("\n", end, start)
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
            values.append((number, value))
            number += text.count("\n", start, end)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it can't be read")
        reading.doubt(getattr(error, "lineno", 1), f"it isn't valid JSON ({cause}). Mend that.")
        return True
    if len(values) == 1:
        values = [(-n, item) for n, item in enumerate(_items(reading, values[0][1]), start=1)]
    records = [(number, _record(item)) for number, item in values]
    header = [*dict.fromkeys(key for _, record in records for key in record)]
    if len(header) > MOST_KEYS:
        reading.doubt(0, "its JSON has no list of objects with a speaker and a text.")
    elif records:
        reading.budget.cells.charge(len(records) * len(header))
        cells = ((number, [record.get(key, "") for key in header]) for number, record in records)
        read_records(reading, header, cells, 0)
    return True


def _items(reading: Reading, value: Any) -> list[Any]:
    """An object may hold the list, beside its title and the like."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lists = [
        v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict | list)
    ]
    if not lists:
        return [value]
    known = [value[key] for key in LISTS if any(value.get(key) is items for items in lists)]
    longest = max(known[:1] or lists, key=lambda items: len(_cell(items)))
    for key, other in value.items():
        if other is not longest:
            reading.leave_out(f"{key}: {_cell(other)}")
        else:
            reading.detail = f"the list {key}"
    return longest


def _record(item: Any) -> dict[str, str]:
    if isinstance(item, list) and len(item) == 2:
        item = {"speaker": item[0], "text": item[1]}
    elif not isinstance(item, dict):
        item = {"text" if isinstance(item, str) else "item": item}
    parts = item.get("content")  # as chat APIs give it
    if isinstance(parts, list) and all(
        isinstance(p, dict) and p.keys() == {"type", "text"} for p in parts
    ):
        item = item | {"content": " ".join(_cell(part["text"]) for part in parts)}
    nested = (dict, list)  # which are never a text, whatever their key
    return {
        f"nested {k}" + "s" * (k[-1:] != "s") if isinstance(v, nested) else k: _cell(v)
        for k, v in item.items()
    }


def _cell(value: Any) -> str:
    text = (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else json.dumps(value, ensure_ascii=False)
    )
    return " ".join(text.encode(errors="replace").decode().split())

"""Lists and searches conversations, reading no more of each than it needs."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection

COMBINING_ACCENT = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Summary:
    """A conversation as a list shows it."""

    id: str
    title: str
    turns: int
    updated: float  # seconds since 1970


def summaries(db: Connection, words: str = "", deleted: bool = False) -> Iterator[Summary]:
    """Yield the conversations that hold all of these words, the latest first."""
    wanted = _folded(words).split()
    rows = db.execute(
        """SELECT id, name, turns, updated FROM conversations
        WHERE (deleted IS NOT NULL) = ? ORDER BY updated DESC""",
        [deleted],
    )
    for row in rows.fetchall():
        summary = Summary(*row)
        if not wanted or _has_all_words(db, summary, wanted):
            yield summary


def _has_all_words(db: Connection, summary: Summary, folded_words: list[str]) -> bool:
    text = _folded(f"{summary.title} {_searchable_text(db, summary.id)}")
    return all(word in text for word in folded_words)


def _searchable_text(db: Connection, conversation_id: str) -> str:
    """Return the speakers' names, and each turn's text or else its chosen take's."""
    rows = db.execute(
        """SELECT json_extract(value, '$.name') FROM items
        WHERE conversation = ?1 AND key GLOB 'speaker:*'
        UNION ALL SELECT ifnull(nullif(json_extract(turn.value, '$.text'), ''), (
            SELECT json_extract(value, '$.text') FROM items
            WHERE conversation = ?1 AND key = 'take:' || json_extract(turn.value, '$.chosen')))
        FROM items turn WHERE conversation = ?1 AND key GLOB 'turn:*'""",
        [conversation_id],
    )
    return " ".join(text for (text,) in rows if text)


def _folded(text: str) -> str:
    """Return the text without case or accents."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return COMBINING_ACCENT.sub("", decomposed)

"""Lists and searches conversations, reading no more of each than it needs."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection

from csm_core.studio.conversation import edits
from csm_core.studio.conversation.schema import (
    OPENING_TURNS,
    UNTITLED,
    Conversation,
    StoredTake,
    Turn,
)


@dataclass(frozen=True)
class Summary:
    id: str
    title: str
    turns: int
    updated: float


def summaries(db: Connection, words: str = "", deleted: bool = False) -> Iterator[Summary]:
    wanted = _folded(words).split()
    rows = db.execute(
        """SELECT id, title.value, json_array_length(turns.value), updated FROM conversations
        JOIN items title ON title.conversation = id AND title.key = 'title'
        JOIN items turns ON turns.conversation = id AND turns.key = 'order'
        WHERE (deleted IS NOT NULL) = ? ORDER BY updated DESC""",
        [deleted],
    )
    for id_, stored, *rest in rows.fetchall():
        title = json.loads(stored)
        if not wanted or all(map(_folded(f"{title} {_text(db, id_)}").__contains__, wanted)):
            yield Summary(id_, _name(db, id_, title), *rest)


def _text(db: Connection, conversation_id: str) -> str:
    """Its speakers' names, and each turn's text or else Whisper's."""
    rows = db.execute(
        """SELECT json_extract(one.value, '$.name') FROM items, json_each(items.value) one
        WHERE conversation = ?1 AND items.key = 'speakers'
        UNION ALL SELECT ifnull(nullif(json_extract(turn.value, '$.text'), ''), (
            SELECT json_extract(value, '$.text') FROM items
            WHERE conversation = ?1 AND key = 'take:' || json_extract(turn.value, '$.chosen')))
        FROM items turn WHERE conversation = ?1 AND key GLOB 'turn:*'""",
        [conversation_id],
    )
    return " ".join(text for (text,) in rows if text)


def _name(db: Connection, conversation_id: str, title: str) -> str:
    """From its opening alone."""
    opening = Conversation(conversation_id, title)
    if title == UNTITLED:
        rows = db.execute(
            """SELECT turn.value, take.value FROM items whole, json_each(whole.value) place
            CROSS JOIN items turn ON turn.conversation = ?1 AND turn.key = 'turn:' || place.value
            LEFT JOIN items take ON take.conversation = ?1
                AND take.key = 'take:' || json_extract(turn.value, '$.chosen')
            WHERE whole.conversation = ?1 AND whole.key = 'order' LIMIT ?2""",
            [conversation_id, OPENING_TURNS],
        )
        for turn, take in rows:
            edits.insert(opening, Turn.model_validate_json(turn).replace(speaker=0))
            if take:
                edits.add_take(opening, StoredTake.model_validate_json(take))
    return opening.name


def _folded(text: str) -> str:
    """Without case or accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))

"""The turns that wait for a take, so that a server can go on where another stopped."""

from collections.abc import Callable, Iterable

from csm_core.studio.conversation.schema import TakeRequest
from csm_core.studio.store.database import Database

_REPLACE = "REPLACE INTO queue VALUES (?, ?, ?, ?)"


class Queued:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, conversation_id: str, requests: Iterable[TakeRequest], server: str) -> None:
        with self._database.write() as db:
            db.executemany(_REPLACE, _rows(conversation_id, requests, server))

    def remove(self, conversation_id: str, requests: Iterable[TakeRequest]) -> None:
        """A later request for the same turn stays."""
        rows = [(conversation_id, one.turn, one.model_dump_json()) for one in requests]
        with self._database.write() as db:
            db.executemany(
                "DELETE FROM queue WHERE conversation = ? AND turn = ? AND value = ?", rows
            )

    def adopt(self, server: str, is_alive: Callable[[str], bool]) -> dict[str, list[TakeRequest]]:
        """Take over the requests of servers that have ended. They are given by conversation."""
        adopted: dict[str, list[TakeRequest]] = {}
        with self._database.write() as db:
            others = db.execute("SELECT DISTINCT server FROM queue WHERE server != ?", [server])
            for ended in [other for (other,) in others if not is_alive(other)]:
                query = "SELECT conversation, value FROM queue WHERE server = ? ORDER BY rowid"
                for conversation_id, value in db.execute(query, [ended]):
                    request = TakeRequest.model_validate_json(value)
                    adopted.setdefault(conversation_id, []).append(request)
            for conversation_id, requests in adopted.items():
                db.executemany(_REPLACE, _rows(conversation_id, requests, server))
        return adopted


def _rows(
    conversation_id: str, requests: Iterable[TakeRequest], server: str
) -> list[tuple[str, ...]]:
    return [(conversation_id, one.turn, server, one.model_dump_json()) for one in requests]

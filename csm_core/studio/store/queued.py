"""The turns that wait for a take, stored as jobs, so that a server can go on where one stopped."""

from collections.abc import Callable, Iterable
from sqlite3 import Connection
from typing import TYPE_CHECKING

from csm_core.studio.conversation.requests import TakeRequest

if TYPE_CHECKING:
    from csm_core.studio.store.database import Database

KIND = "speech"


class Queued:
    def __init__(self, database: "Database") -> None:
        self._database = database

    def add(self, conversation_id: str, requests: Iterable[TakeRequest], server: str) -> None:
        with self._database.write() as db:
            store_requests(db, conversation_id, requests, server)

    def remove(self, conversation_id: str, requests: Iterable[TakeRequest]) -> None:
        """Remove these very requests. A later request for the same turn stays."""
        rows = [(KIND, _subject(conversation_id, one), one.model_dump_json()) for one in requests]
        with self._database.write() as db:
            db.executemany("DELETE FROM jobs WHERE kind = ? AND subject = ? AND value = ?", rows)

    def adopt(self, server: str, is_alive: Callable[[str], bool]) -> dict[str, list[TakeRequest]]:
        """Take over the requests of servers that have ended, and return them by conversation."""
        adopted: dict[str, list[TakeRequest]] = {}
        with self._database.write() as db:
            query = "SELECT DISTINCT server FROM jobs WHERE kind = ? AND server != ?"
            others = [other for (other,) in db.execute(query, [KIND, server])]
            for ended in (other for other in others if not is_alive(other)):
                rows = db.execute(
                    """SELECT conversation, value FROM jobs WHERE kind = ? AND server = ?
                    ORDER BY rowid""",
                    [KIND, ended],
                )
                for conversation_id, value in rows:
                    request = TakeRequest.model_validate_json(value)
                    adopted.setdefault(conversation_id, []).append(request)
            for conversation_id, requests in adopted.items():
                store_requests(db, conversation_id, requests, server)
        return adopted


def store_requests(
    db: Connection, conversation_id: str, requests: Iterable[TakeRequest], server: str
) -> None:
    """Store each request in the place of any other for its turn."""
    rows = [
        (KIND, _subject(conversation_id, one), conversation_id, server, one.model_dump_json())
        for one in requests
    ]
    db.executemany("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)", rows)


def _subject(conversation_id: str, request: TakeRequest) -> str:
    return f"{conversation_id} {request.turn}"

"""Jobs that outlast a restart. Each is a row that names the server which is working on it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple

from csm_core.studio.conversation.values import Record

if TYPE_CHECKING:
    from csm_core.studio.store.database import Database

SPEECH_KIND = "speech"
STOP = "stop "  # stands before a server's name in the rows that another server wants it to stop
_ELSEWHERE = f"""kind = ? AND conversation = ?
    AND server NOT IN (?, '') AND server NOT LIKE '{STOP}%'"""


class StoredJob(NamedTuple):
    kind: str
    conversation: str
    value: str  # the JSON of its request


class StoredJobs:
    """Requests are given by their subjects, such as a turn's id. A subject has one of each kind."""

    def __init__(self, database: "Database") -> None:
        self._database = database

    def add(
        self, kind: str, conversation_id: str, requests: Mapping[str, Record], server: str
    ) -> None:
        if not requests:
            return
        with self._database.write() as db:
            store_requests(db, kind, conversation_id, requests, server)

    def remove(self, kind: str, conversation_id: str, requests: Mapping[str, Record]) -> None:
        """Remove these very requests. A later request about the same subject stays."""
        rows = _rows(kind, conversation_id, requests)
        if not rows:
            return
        with self._database.write() as db:
            db.executemany(
                """DELETE FROM jobs WHERE kind = :kind AND subject = :subject AND value = :value""",
                rows,
            )

    def adopt(
        self, kinds: Collection[str], server: str, is_alive: Callable[[str], bool]
    ) -> list[StoredJob]:
        """Take over the jobs of these kinds from servers that have ended, the oldest first."""
        adopted: list[StoredJob] = []
        with self._database.write() as db:
            query = "SELECT DISTINCT kind, server FROM jobs WHERE server != ?"
            for kind, other in db.execute(query, [server]).fetchall():
                if kind not in kinds or is_alive(other.removeprefix(STOP)):
                    continue
                if other.startswith(STOP):
                    db.execute("DELETE FROM jobs WHERE kind = ? AND server = ?", [kind, other])
                else:
                    adopted.extend(_take_over(db, kind, other, server))
        return adopted

    def count_elsewhere(self, kind: str, conversation_id: str, server: str) -> int:
        """Count a conversation's requests that other servers on this folder are working on."""
        with self._database.read() as db:
            query = f"SELECT count(*) FROM jobs WHERE {_ELSEWHERE}"
            return int(db.execute(query, [kind, conversation_id, server]).fetchone()[0])

    def stop_elsewhere(self, kind: str, conversation_id: str, server: str) -> None:
        """Ask the other servers to stop those requests. They find out through `stopped`."""
        if not self.count_elsewhere(kind, conversation_id, server):
            return
        with self._database.write() as db:
            change = f"UPDATE jobs SET server = '{STOP}' || server WHERE {_ELSEWHERE}"
            db.execute(change, [kind, conversation_id, server])

    def stopped(self, kind: str, conversation_id: str, server: str) -> set[str]:
        """Return the subjects of this server's requests that another server wants stopped."""
        with self._database.read() as db:
            query = "SELECT subject FROM jobs WHERE kind = ? AND conversation = ? AND server = ?"
            rows = db.execute(query, [kind, conversation_id, STOP + server])
            return {subject.removeprefix(f"{conversation_id} ") for (subject,) in rows}


def store_requests(
    db: Connection, kind: str, conversation_id: str, requests: Mapping[str, Record], server: str
) -> None:
    """Store each request in the place of any other of its kind about its subject."""
    rows = [row | {"server": server} for row in _rows(kind, conversation_id, requests)]
    db.executemany(
        "REPLACE INTO jobs VALUES (:kind, :subject, :conversation, :server, :value)", rows
    )


def _rows(kind: str, conversation_id: str, requests: Mapping[str, Record]) -> list[dict[str, str]]:
    return [
        {
            "kind": kind,
            "subject": f"{conversation_id} {subject}",  # since a copy's turns keep their ids
            "conversation": conversation_id,
            "value": request.model_dump_json(),
        }
        for subject, request in requests.items()
    ]


def _take_over(db: Connection, kind: str, ended: str, server: str) -> Iterable[StoredJob]:
    query = """SELECT kind, conversation, value FROM jobs WHERE kind = ? AND server = ?
        ORDER BY rowid"""
    jobs = [StoredJob(*row) for row in db.execute(query, [kind, ended])]
    db.execute("UPDATE jobs SET server = ? WHERE kind = ? AND server = ?", [server, kind, ended])
    return jobs

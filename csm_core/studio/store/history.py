"""The steps of undo and redo. Each holds what the items that it changed held before."""

import json
import time
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal

from pydantic_core import to_json

from csm_core import limits
from csm_core.errors import ConflictError, NotFoundError
from csm_core.studio.store.database import format_of

Stack = Literal["undo", "redo"]
Items = dict[str, str | None]  # JSON by key; None stands for no item


@dataclass(frozen=True)
class Step:
    id: int
    label: str
    is_own: bool


class History:
    """One conversation's, in a transaction, as one page sees it."""

    def __init__(self, db: Connection, conversation_id: str, page: str) -> None:
        self._db, self._id, self._page = db, conversation_id, page

    def next(self, stack: Stack) -> Step | None:
        """The page's latest step, or else anyone's."""
        author = "page" if format_of(self._db) > 1 else "''"
        found = self._db.execute(
            f"""SELECT step, label, {author} IN ('', ?1) OR ?1 = '' AS is_own FROM history
            WHERE conversation = ?2 AND stack = ?3 ORDER BY is_own DESC, step DESC LIMIT 1""",
            [self._page, self._id, stack],
        ).fetchone()
        return found and Step(found[0], found[1], bool(found[2]))

    def note_edit(self, label: str, replaced: Items, made: float | None = None) -> None:
        forget = "DELETE FROM history WHERE conversation = ? AND stack = 'redo'"
        self._db.execute(forget, [self._id])
        self.push("undo", label, replaced, made)

    def note_work(self, label: str, replaced: Items, ordered: float) -> None:
        """Work that lands by itself leaves redo alone, and all of one order is one step."""
        latest = self._db.execute(
            """SELECT step, made, value FROM history WHERE conversation = ? AND stack = 'undo'
            ORDER BY step DESC LIMIT 1""",
            [self._id],
        ).fetchone()
        if latest and latest[1] == ordered:
            self._db.execute("DELETE FROM history WHERE step = ?", [latest[0]])
            replaced = replaced | json.loads(latest[2])
        self.push("undo", label, replaced, ordered)

    def push(self, stack: Stack, label: str, replaced: Items, made: float | None = None) -> None:
        # Undo never removes a take, only the choice of it.
        kept = {k: v for k, v in replaced.items() if v is not None or not k.startswith("take:")}
        now, value = time.time(), to_json(kept).decode()
        self._db.execute(  # numbered by the clock, so that a page's old number names no other step
            """INSERT INTO history SELECT max(ifnull(max(step), 0) + 1, ?), ?, ?, ?, ?, ?, ?
            FROM history""",
            [int(now * 1000), self._id, stack, label, value, made or now, self._page],
        )
        self._db.execute(
            """DELETE FROM history WHERE step IN (SELECT step FROM history
            WHERE conversation = ? AND stack = ? ORDER BY step DESC LIMIT -1 OFFSET ?)""",
            [self._id, stack, limits.UNDO_STEPS],
        )

    def pop(self, stack: Stack, step: int | None) -> tuple[str, Items]:
        """The page's next step, or a certain one of anyone's, if no later one builds on it."""
        if step is None:
            if not (found := self.next(stack)):
                raise NotFoundError(f"There is nothing to {stack}.")
            if not found.is_own:
                raise ConflictError(
                    f"The last change ({found.label}) was made in another tab.",
                    {f"{stack.title()} it anyway": str(found.id)},
                )
            step = found.id
        rows = self._db.execute(
            """SELECT step, label, value FROM history WHERE conversation = ? AND stack = ?
            AND step >= ? ORDER BY step""",
            [self._id, stack, step],
        ).fetchall()
        if not rows or rows[0][0] != step:
            raise NotFoundError(f"There is no longer such a change to {stack}.")
        (_, label, value), *later = rows
        items = json.loads(value)
        for other, other_label, other_value in reversed(later):
            if _depend(items, json.loads(other_value)):
                raise ConflictError(
                    f"A later change ({other_label}) builds on that one ({label}).",
                    {f"{stack.title()} the later one": str(other)},
                )
        self._db.execute("DELETE FROM history WHERE step = ?", [step])
        return label, items


def _depend(one: Items, other: Items) -> bool:
    """Turns name their speakers, so a change of the cast is in the way of all."""
    return "speakers" in one or "speakers" in other or not one.keys().isdisjoint(other)

"""The stacks of undo and redo. Each step holds the reversals that take it back.

A *page* is a browser tab's id, or "" for a caller that is no tab. A *cause* is a key that groups
changes: a change with the same cause as the latest step of undo joins that step. A *subject* is
what a change is about, such as a turn or the cast.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal, NamedTuple

from csm_core import limits
from csm_core.errors import ConflictError, NotFoundError
from csm_core.studio.conversation.reversal import Reversal
from csm_core.studio.conversation.values import new_id

Stack = Literal["undo", "redo"]


@dataclass(frozen=True)
class Step:
    """One entry of the undo or the redo stack."""

    id: int  # a later step has a higher id
    label: str
    made: float  # when it was last added to, in seconds since 1970
    is_own: bool  # it was made by the page that asks


class Corrections(NamedTuple):
    """The edits of a transcript that can still be undone."""

    words_before: str  # the transcript before the first of the edits
    cause: str  # the cause of the latest edit's step


class History:
    """One conversation's history, within a transaction, as one page sees it."""

    def __init__(self, db: Connection, conversation_id: str, page: str) -> None:
        self._db = db
        self._id = conversation_id
        self._page = page

    def next(self, stack: Stack) -> Step | None:
        """Return the step to take next: the page's own latest step, or else anyone's."""
        steps = self._steps(stack, "ORDER BY is_own DESC, step DESC LIMIT 1")
        return steps[0] if steps else None

    def note_edit(self, label: str, reversals: list[Reversal], cause: str = "") -> None:
        """Note what a person has done as a step of undo, and empty the redo stack."""
        forget = "DELETE FROM history WHERE conversation = ? AND stack = 'redo'"
        self._db.execute(forget, [self._id])
        self._push_or_join(label, reversals, cause)

    def note_work(self, label: str, reversals: list[Reversal], cause: str) -> None:
        """Note the result of background work as a step of undo.

        Steps of redo about the same subjects are dropped, with all that would be redone after them.
        """
        subjects = [reversal.subject for reversal in reversals]
        if conflicting := self.latest_about("redo", subjects):
            forget = "DELETE FROM history WHERE conversation = ? AND stack = 'redo' AND step <= ?"
            self._db.execute(forget, [self._id, conflicting.id])
        self._push_or_join(label, reversals, cause)

    def push(
        self,
        stack: Stack,
        label: str,
        reversals: list[Reversal],
        cause: str = "",
        made: float | None = None,
    ) -> None:
        """Add a step, and drop the oldest if the stack is then too high."""
        added = self._db.execute(
            "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            [self._id, stack, label, self._page, cause or new_id(), made or self._now()],
        )
        assert added.lastrowid
        self._add_reversals(added.lastrowid, reversals)
        self._db.execute(
            """DELETE FROM history WHERE step IN (SELECT step FROM history
            WHERE conversation = ? AND stack = ? ORDER BY step DESC LIMIT -1 OFFSET ?)""",
            [self._id, stack, limits.UNDO_STEPS],
        )

    def find(self, stack: Stack, step_id: int | None) -> Step:
        """Return the step with this id, whoever made it, or for None the page's own next step."""
        if step_id is not None:
            steps = self._steps(stack, "AND step = :step", step=step_id)
            if not steps:
                raise NotFoundError(f"There is no longer such a change to {stack}.")
            return steps[0]
        step = self.next(stack)
        if not step:
            raise NotFoundError(f"There is nothing to {stack}.")
        if not step.is_own:
            raise ConflictError(
                f"The last change ({step.label}) was made in another tab.",
                {f"{stack.title()} it anyway": str(step.id)},
            )
        return step

    def reversals(self, step: Step) -> list[Reversal]:
        """List a step's reversals, in the order in which they were noted."""
        query = "SELECT subject, key, action, value FROM reversals WHERE step = ? ORDER BY rowid"
        return [Reversal(*row) for row in self._db.execute(query, [step.id])]

    def remove(self, step: Step) -> None:
        self._db.execute("DELETE FROM history WHERE step = ?", [step.id])

    def latest(self, stack: Stack, after: int = 0) -> Step | None:
        """Return anyone's latest step, if its id is greater than `after`."""
        steps = self._steps(stack, "AND step > :after ORDER BY step DESC LIMIT 1", after=after)
        return steps[0] if steps else None

    def latest_about(self, stack: Stack, subjects: Iterable[str], after: int = 0) -> Step | None:
        """Return the latest step about one of these subjects, if its id is above `after`."""
        steps = self._steps(
            stack,
            """AND step > :after AND EXISTS (
                SELECT 1 FROM reversals WHERE reversals.step = history.step
                AND subject IN (SELECT value FROM json_each(:subjects)))
            ORDER BY step DESC LIMIT 1""",
            after=after,
            subjects=json.dumps(list(subjects)),
        )
        return steps[0] if steps else None

    def latest_naming(self, stack: Stack, item_id: str, after: int) -> Step | None:
        """Return the latest step whose reversals mention this item, if its id is above `after`."""
        steps = self._steps(
            stack,
            """AND step > :after AND EXISTS (
                SELECT 1 FROM reversals WHERE reversals.step = history.step AND instr(value, :item))
            ORDER BY step DESC LIMIT 1""",
            after=after,
            item=item_id,
        )
        return steps[0] if steps else None

    def corrections_of(self, take_id: str) -> Corrections | None:
        """Look up a take's words before the edits that can still be undone, if there are any."""
        rows = self._db.execute(
            """SELECT json_extract(value, '$.text') AS words, cause
            FROM history JOIN reversals USING (step)
            WHERE conversation = ? AND stack = 'undo' AND key = ? AND action = 'reset'
            AND words != '' ORDER BY step, reversals.rowid""",
            [self._id, f"take:{take_id}"],
        ).fetchall()
        if not rows:
            return None
        first_words, _ = rows[0]
        _, last_cause = rows[-1]
        return Corrections(words_before=first_words, cause=last_cause)

    def can_restore_a_take_of(self, turn_id: str) -> bool:
        """Tell whether an undo or a redo can bring back a removed take of this turn."""
        found = self._db.execute(
            """SELECT 1 FROM history JOIN reversals USING (step)
            WHERE conversation = ? AND subject = ? AND action = 'restore' AND key GLOB 'take:*'""",
            [self._id, f"turn:{turn_id}"],
        )
        return found.fetchone() is not None

    def _steps(self, stack: Stack, condition: str, **values: object) -> list[Step]:
        """Select steps of a stack. `condition` ends the query, and `values` are its parameters."""
        # A step whose page is "" counts as every page's own. A caller whose page is "" owns all.
        rows = self._db.execute(
            f"""SELECT step, label, made, (page IN ('', :page) OR :page = '') AS is_own
            FROM history WHERE conversation = :conversation AND stack = :stack {condition}""",
            {"page": self._page, "conversation": self._id, "stack": stack, **values},
        )
        return [Step(step_id, label, made, bool(is_own)) for step_id, label, made, is_own in rows]

    def _push_or_join(self, label: str, reversals: list[Reversal], cause: str) -> None:
        """Add the reversals to the latest step of undo if it has this cause, or else a new step."""
        latest = self._db.execute(
            """SELECT step, cause FROM history WHERE conversation = ? AND stack = 'undo'
            ORDER BY step DESC LIMIT 1""",
            [self._id],
        ).fetchone()
        if latest:
            step_id, latest_cause = latest
            if latest_cause == cause:
                update = "UPDATE history SET made = ? WHERE step = ?"
                self._db.execute(update, [self._now(), step_id])
                self._add_reversals(step_id, reversals)
                return
        self.push("undo", label, reversals, cause)

    def _add_reversals(self, step_id: int, reversals: list[Reversal]) -> None:
        rows = [(step_id, *reversal) for reversal in reversals]
        self._db.executemany("INSERT INTO reversals VALUES (?, ?, ?, ?, ?)", rows)

    def _now(self) -> float:
        """Return the current time, or the latest step's if the clock has been set back since."""
        query = "SELECT ifnull(max(made), 0) FROM history WHERE conversation = ?"
        (latest,) = self._db.execute(query, [self._id]).fetchone()
        return max(time.time(), latest)


def expire_steps(db: Connection, passed: float) -> None:
    """Delete the steps whose timestamps are before `passed`.

    A later step never has an earlier timestamp, so this leaves no gap in a stack.
    """
    db.execute(
        """UPDATE conversations SET revision = revision + 1
        WHERE id IN (SELECT conversation FROM history WHERE made < ?)""",
        [passed],
    )
    db.execute("DELETE FROM history WHERE made < ?", [passed])

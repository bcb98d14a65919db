"""Conversations in the database: reading them, changing them, and taking changes back.

A conversation is a set of items: its details, and each speaker, turn, take and recording. A change
writes only the items that it touched, so the edits of two tabs merge.

`page` is the id of a browser tab, each of which undoes its own steps. It is empty for a command.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from sqlite3 import Connection

from csm_core import limits
from csm_core.errors import ConflictError, CsmError, InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Change, Conversation, files_of
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.invariants import InvariantError
from csm_core.studio.conversation.records import Speaker
from csm_core.studio.conversation.reversal import Reversal, reversals_of, reverse, subject_of
from csm_core.studio.conversation.values import new_id
from csm_core.studio.store.commit import commit, commit_new, settled_changes
from csm_core.studio.store.database import FILES_FOLDER, Database
from csm_core.studio.store.history import Corrections, History, Stack, Step
from csm_core.studio.store.listing import Summary, summaries
from csm_core.studio.store.snapshots import cache_snapshot, conversation_gone, read_snapshot


@dataclass(frozen=True)
class News:
    """What has happened to a conversation since a certain revision."""

    snapshot: Snapshot
    turn_ids: list[str]  # of the turns that have changed, or whose takes have
    is_reordered: bool
    is_recast: bool
    undo: Step | None
    redo: Step | None


@dataclass(frozen=True)
class Stepped:
    """What an undo or a redo has done."""

    label: str
    made: float  # when the step that was taken back had been made
    changes: list[Change]


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def search(self, words: str = "", most: int | None = None) -> list[Summary]:
        """List those with all the words in their title, names or text, the latest first."""
        with self._database.read() as db:
            return list(islice(summaries(db, words), most))

    def deleted(self) -> list[Summary]:
        """List the deleted conversations that can still be restored."""
        with self._database.read() as db:
            return list(summaries(db, deleted=True))

    def duplicate(self, conversation_id: str) -> str:
        copy = self.get(conversation_id)
        edits.rename(copy, f"Copy of {copy.name}"[: limits.NAME_CHARACTERS])
        return self.add(copy)

    def add(self, conversation: Conversation | None = None) -> str:
        """Store a conversation, by default a blank one, under a new id. Return that id."""
        added = conversation.copy() if conversation else Conversation.blank()
        added.id = new_id()
        with self._database.write() as db:
            commit_new(db, added)
        return added.id

    def set_deleted(self, conversation_id: str, deleted: bool) -> None:
        with self._database.write() as db:
            change = "UPDATE conversations SET deleted = ? WHERE id = ?"
            if not db.execute(change, [time.time() if deleted else None, conversation_id]).rowcount:
                raise conversation_gone()

    def remove(self, conversation_ids: list[str]) -> None:
        """Delete conversations for good, with no undo."""
        with self._database.write() as db:
            db.executemany("DELETE FROM conversations WHERE id = ?", zip(conversation_ids))

    def get(self, conversation_id: str) -> Conversation:
        """Return a copy of the conversation. Changing the copy stores nothing."""
        return self.snapshot(conversation_id).conversation.copy()

    def snapshot(self, conversation_id: str) -> Snapshot:
        with self._database.read() as db:
            return self._read(db, conversation_id)

    def since(self, conversation_id: str, revision: int | None, page: str = "") -> News:
        """Tell a page what it hasn't seen. With no revision, no turns are listed."""
        with self._database.read() as db:
            snapshot = self._read(db, conversation_id)
            keys = db.execute(
                """SELECT key FROM items INDEXED BY items_by_revision
                WHERE conversation = ? AND revision > ?""",
                [conversation_id, revision],
            )
            turn_ids = [key.removeprefix("turn:") for (key,) in keys if key.startswith("turn:")]
            is_reordered, is_recast = db.execute(
                "SELECT order_revision > ?1, cast_revision > ?1 FROM conversations WHERE id = ?2",
                [revision, conversation_id],
            ).fetchone()
            history = History(db, conversation_id, page)
            undo, redo = history.next("undo"), history.next("redo")
        return News(snapshot, turn_ids, bool(is_reordered), bool(is_recast), undo, redo)

    def corrections_of(self, conversation_id: str, take_id: str) -> Corrections | None:
        with self._database.read() as db:
            return History(db, conversation_id, "").corrections_of(take_id)

    def has_had_a_take(self, conversation_id: str, turn_id: str) -> bool:
        """Tell whether a turn has a take, or had one that an undo or a redo can bring back."""
        with self._database.read() as db:
            if self._read(db, conversation_id).conversation.takes_of(turn_id):
                return True
            return History(db, conversation_id, "").can_restore_a_take_of(turn_id)

    def edit(
        self, conversation_id: str, label: str, page: str = "", cause: str = ""
    ) -> AbstractContextManager[Conversation]:
        """Store what a person does to the conversation in the block, or on an error none of it.

        It becomes a step of undo that is called `label`. `cause` is a key for grouping: if it is
        not empty and the latest step has the same, the change becomes part of that step. After
        the block, the conversation must not be changed.
        """

        def note(db: Connection, reversals: list[Reversal]) -> None:
            History(db, conversation_id, page).note_edit(label, reversals, cause)

        return self._changing(conversation_id, note)

    def land(
        self, conversation_id: str, label: str = "", page: str = "", cause: str = ""
    ) -> AbstractContextManager[Conversation]:
        """Store the result of background work.

        Unlike `edit`, this keeps the steps of redo, except those that the change conflicts with.
        Without a label it is no step of undo. Such work only fills in what is missing, as a
        transcript, a check or a turn's first take does.
        """

        def note(db: Connection, reversals: list[Reversal]) -> None:
            if label:
                History(db, conversation_id, page).note_work(label, reversals, cause)

        return self._changing(conversation_id, note)

    def step(
        self, conversation_id: str, stack: Stack, page: str = "", step_id: int | None = None
    ) -> Stepped:
        """Undo or redo the page's next step, or the step with this id.

        If it can't be reversed completely, raise and change nothing.
        """
        with self._database.write() as db:
            before = self._read(db, conversation_id)
            history = History(db, conversation_id, page)
            step = history.find(stack, step_id)
            reversals = history.reversals(step)
            subjects = {reversal.subject for reversal in reversals}
            after = before.conversation.copy()
            try:
                reverse(after, reversals)
                _check_nothing_builds_on(history, stack, step, subjects, settled_changes(after))
                changes = self._commit(db, before, after)
            except InvariantError as error:
                raise _refusal(history, stack, step, subjects, error) from error
            history.remove(step)
            history.push("redo" if stack == "undo" else "undo", step.label, reversals_of(changes))
        return Stepped(step.label, step.made, changes)

    @contextmanager
    def _changing(
        self, conversation_id: str, note: Callable[[Connection, list[Reversal]], None]
    ) -> Iterator[Conversation]:
        with self._database.write() as db:
            before = self._read(db, conversation_id)
            after = before.conversation.copy()
            yield after
            if changes := after.changes():
                self._check_files_are_there(changes)
                note(db, reversals_of(self._commit(db, before, after)))

    def _check_files_are_there(self, changes: list[Change]) -> None:
        """Raise if an audio file that the changes refer to is gone.

        The sweep deletes files that nothing has referred to for an hour, which can happen when a
        laptop sleeps in the middle of a job.
        """
        for change in changes:
            for name in files_of(change.new) - files_of(change.old):
                if not (self._database.folder / FILES_FOLDER / name).exists():
                    raise InputError("Its sound is no longer on the disk. Try again.")

    def _commit(self, db: Connection, before: Snapshot, after: Conversation) -> list[Change]:
        committed = commit(db, before, after)
        cache_snapshot(self._database.path, committed.snapshot, committed.version)
        return committed.changes

    def _read(self, db: Connection, conversation_id: str) -> Snapshot:
        return read_snapshot(db, self._database.path, conversation_id)


def add_first_conversation(db: Connection, seed: str) -> None:
    """Store a blank conversation whose ids depend only on the seed.

    A visitor's page is shown these ids before their workspace is on the disk, and they must still
    be right once it is.
    """

    def id_for(name: str) -> str:
        return hashlib.sha256(f"{seed} {name}".encode()).hexdigest()[: len(new_id())]

    cast = [speaker.replace(id=id_for(speaker.name)) for speaker in Conversation.blank().speakers]
    commit_new(db, Conversation(id_for("conversation"), cast))


def _check_nothing_builds_on(
    history: History, stack: Stack, step: Step, subjects: set[str], changes: list[Change]
) -> None:
    """Raise if taking a step out of order would make a later one false or impossible."""
    later = history.latest_about(stack, subjects.union(map(subject_of, changes)), after=step.id)
    for change in changes:
        if isinstance(change.old, Speaker) and not change.new:
            later = later or history.latest_naming(stack, change.old.id, after=step.id)
    if later:
        raise _built_on(stack, step, later)


def _refusal(
    history: History, stack: Stack, step: Step, subjects: set[str], error: InvariantError
) -> CsmError:
    """Explain why a step can't be taken, and offer a later step that may be in its way."""
    later = history.latest_about(stack, subjects, step.id) or history.latest(stack, step.id)
    if later:
        return _built_on(stack, step, later)
    taken = "undone" if stack == "undo" else "redone"
    return InputError(f"That change ({step.label}) can't be {taken}, since {error.reason}.")


def _built_on(stack: Stack, step: Step, later: Step) -> ConflictError:
    return ConflictError(
        f"A later change ({later.label}) builds on that one ({step.label}).",
        {f"{stack.title()} the later one": str(later.id)},
    )

"""A handle by which one browser tab, or a command, reads and changes one conversation."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.store.files import Files
from csm_core.studio.store.workspace import Workspace


@dataclass(frozen=True)
class OpenConversation:
    """Names a conversation and whoever acts on it. It holds no state, so it never goes stale."""

    workspace: Workspace
    id: str
    page: str = ""  # the id of the browser tab that owns the steps of undo; empty for a command

    @property
    def files(self) -> Files:
        return self.workspace.files

    def snapshot(self) -> Snapshot:
        """Return the conversation as it is now, with its index and its revision."""
        return self.workspace.conversations.snapshot(self.id)

    def read(self) -> Conversation:
        """Return the conversation as it is now. Other readers share it, so don't change it."""
        return self.snapshot().conversation

    def edit(self, label: str, cause: str = "") -> AbstractContextManager[Conversation]:
        """Store a person's change as a step of undo. See `Conversations.edit`."""
        return self.workspace.conversations.edit(self.id, label, self.page, cause)

    def land(self, label: str = "", cause: str = "") -> AbstractContextManager[Conversation]:
        """Store the result of background work. See `Conversations.land`."""
        return self.workspace.conversations.land(self.id, label, self.page, cause)

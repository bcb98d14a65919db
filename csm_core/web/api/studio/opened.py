"""The conversation that a route's path names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Concatenate, ParamSpec

from fastapi import Depends

from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Conversation
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web.api.routing import TheStudio, TheWorkspace
from csm_core.web.api.studio.views import ConversationChanges, Cursor, changes_since

PREFIX = "/studio/conversations/{conversation}"
P = ParamSpec("P")


@dataclass(frozen=True)
class OpenedConversation:
    studio: Studio
    workspace: Workspace
    id: str
    cursor: str

    def snapshot(self) -> Snapshot:
        return self.workspace.conversations.snapshot(self.id)

    def changes(self) -> ConversationChanges:
        return changes_since(self.studio, self.workspace, self.id, self.cursor)

    def edit(
        self,
        label: str,
        edit: Callable[Concatenate[Conversation, P], None],
        /,
        *args: P.args,
        **more: P.kwargs,
    ) -> ConversationChanges:
        """`label` is what the Undo button calls it."""
        with self.workspace.conversations.edit(self.id, label) as conversation:
            edit(conversation, *args, **more)
        return self.changes()


async def _opened(
    studio: TheStudio, workspace: TheWorkspace, conversation: str, cursor: Cursor = ""
) -> OpenedConversation:
    return OpenedConversation(studio, workspace, conversation, cursor)


Opened = Annotated[OpenedConversation, Depends(_opened)]

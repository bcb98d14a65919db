"""The conversation that a route's path names."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Concatenate, ParamSpec

from fastapi import Depends, Request
from pydantic import Field

from csm_core import limits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.values import Id
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.studio import Studio
from csm_core.web.api.routing import Message, TheStudio, TheWorkspace
from csm_core.web.api.studio.views import ConversationChanges, Cursor, changes_since
from csm_core.web.middleware.access import page_of

PREFIX = "/studio/conversations/{conversation}"
P = ParamSpec("P")


class SomeTurns(Message):
    turns: Annotated[list[Id], Field(max_length=limits.TURNS)]


@dataclass(frozen=True)
class OpenedConversation:
    studio: Studio
    workspace: Workspace
    id: str
    cursor: str
    page: str  # the id of the browser tab that asks

    def snapshot(self) -> Snapshot:
        return self.workspace.conversations.snapshot(self.id)

    def changes(self) -> ConversationChanges:
        return changes_since(self.studio, self.workspace, self.id, self.cursor, self.page)

    def editing(self, label: str) -> AbstractContextManager[Conversation]:
        """`label` is what the Undo button calls it."""
        return self.workspace.conversations.edit(self.id, label, self.page)

    def edit(
        self,
        label: str,
        edit: Callable[Concatenate[Conversation, P], object],
        /,
        *args: P.args,
        **more: P.kwargs,
    ) -> ConversationChanges:
        with self.editing(label) as conversation:
            edit(conversation, *args, **more)
        return self.changes()


async def _opened(
    request: Request,
    studio: TheStudio,
    workspace: TheWorkspace,
    conversation: str,
    cursor: Cursor = "",
) -> OpenedConversation:
    return OpenedConversation(studio, workspace, conversation, cursor, page_of(request))


Opened = Annotated[OpenedConversation, Depends(_opened)]

"""Gives a route the conversation that its path names, as a parameter of type `Opened`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Concatenate, ParamSpec

from fastapi import Depends, Request
from pydantic import Field

from csm_core import limits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.values import Id
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.studio import Studio
from csm_core.web.api.routing import Message, TheStudio, TheWorkspace
from csm_core.web.api.studio.views import ConversationChanges, Cursor, changes_since
from csm_core.web.middleware.access import page_of

PREFIX = "/studio/conversations/{conversation}"
P = ParamSpec("P")


class SomeTurns(Message):
    """The turns that a request is about."""

    turns: Annotated[list[Id], Field(max_length=limits.TURNS)]


@dataclass(frozen=True, kw_only=True)
class OpenOnPage(OpenConversation):
    """A conversation that a page (a browser tab) has open, and which revision the page has seen."""

    studio: Studio
    cursor: str  # see `Cursor`

    def changes(self) -> ConversationChanges:
        """Return what has changed since the page's cursor."""
        return changes_since(self.studio, self, self.cursor)

    def apply(
        self,
        label: str,
        edit: Callable[Concatenate[Conversation, P], object],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> ConversationChanges:
        """Make an edit, which the Undo button calls `label`, and return what has changed."""
        with self.edit(label) as conversation:
            edit(conversation, *args, **kwargs)
        return self.changes()


async def _opened(
    request: Request,
    studio: TheStudio,
    workspace: TheWorkspace,
    conversation: str,
    cursor: Cursor = "",
) -> OpenOnPage:
    return OpenOnPage(workspace, conversation, page_of(request), studio=studio, cursor=cursor)


Opened = Annotated[OpenOnPage, Depends(_opened)]

"""The routes that save a field. Each write says what the person saw, and replaces nothing else."""

from typing import Annotated

from pydantic import Field

from csm_core.studio.conversation.fields import FIELDS, MOST_UNANSWERED, FieldName, save_field
from csm_core.studio.conversation.values import Id
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened
from csm_core.web.api.studio.views import ConversationChanges

router = new_router()


class TypedText(Message):
    """A draft of one of a conversation's fields. drafts.js describes its parts."""

    target: Id | None = None
    value: str
    was: str
    unanswered: Annotated[list[str], Field(max_length=MOST_UNANSWERED)] = Field(default=[])


class SavedField(Message):
    value: str  # as it is now stored
    changes: ConversationChanges


@router.put(PREFIX + "/fields/{field}")
def save(opened: Opened, field: FieldName, typed: TypedText) -> SavedField:
    with opened.edit(FIELDS[field].label) as conversation:
        stored = save_field(
            conversation, field, typed.target or "", typed.value, typed.was, typed.unanswered
        )
    return SavedField(value=stored, changes=opened.changes())

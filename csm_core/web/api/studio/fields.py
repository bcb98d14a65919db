"""The routes that save a field.

Each write includes the value that the person last saw (`was`), so that it can't silently overwrite
a change made elsewhere.
"""

import asyncio
import logging
from typing import Annotated
from weakref import WeakValueDictionary

from anyio import to_thread
from fastapi import Request
from pydantic import Field, JsonValue, ValidationError

from csm_core.errors import CsmError, NotFoundError
from csm_core.studio.conversation.fields import FIELDS, MOST_UNANSWERED, FieldName, save_field
from csm_core.studio.conversation.values import Id
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened
from csm_core.web.api.studio.views import ConversationChanges
from csm_core.web.components import Conversation
from csm_core.web.events import Caller
from csm_core.web.forms import FieldRequest, Form
from csm_core.web.internals import blocks_serving

log = logging.getLogger(__name__)
router = new_router()
MOST_OPTIONS = 100
#: A form reads and writes through its own functions, so the check of `was` and the write can't
#: share a transaction. Instead, each workspace has a lock, which is kept here by its key.
_form_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class TypedText(Message):
    """A draft of one of a conversation's fields. drafts.js describes its parts."""

    target: Id | None = None
    value: str
    was: str
    unanswered: Annotated[list[str], Field(max_length=MOST_UNANSWERED)] = Field(default=[])


class SavedField(Message):
    value: str  # as it is now stored
    changes: ConversationChanges


class TypedValue(Message):
    """A draft of one of a form's fields. drafts.js describes its parts."""

    value: JsonValue
    was: JsonValue
    unanswered: Annotated[list[JsonValue], Field(max_length=MOST_UNANSWERED)] = Field(default=[])
    options: Annotated[list[JsonValue], Field(max_length=MOST_OPTIONS)] = Field(default=[])
    answer: str | None = None


class SavedValue(Message):
    value: JsonValue  # as it is now stored
    notice: str


@router.put(PREFIX + "/fields/{field}")
def save(opened: Opened, field: FieldName, typed: TypedText) -> SavedField:
    with opened.edit(FIELDS[field].label) as conversation:
        stored = save_field(
            conversation, field, typed.target or "", typed.value, typed.was, typed.unanswered
        )
    return SavedField(value=stored, changes=opened.changes())


@router.get("/studio/forms/{form}")
def read_form(request: Request, form: str, scope: str = "") -> list[JsonValue]:
    return _find_form(request, form).read(FieldRequest(Caller.of(request), scope))


@router.put("/studio/forms/{form}/{index}")
async def save_in_form(
    request: Request, form: str, index: int, typed: TypedValue, scope: str = ""
) -> SavedValue:
    found = _find_form(request, form)
    caller = Caller.of(request)
    field_request = FieldRequest(caller, scope, answer=typed.answer, options=typed.options)

    def write() -> SavedValue:
        value, notice = found.save(field_request, index, typed.value, typed.was, typed.unanswered)
        return SavedValue(value=value, notice=notice)

    async with _form_locks.setdefault(caller.workspace.key, asyncio.Lock()):
        try:
            return await to_thread.run_sync(write)
        except (CsmError, ValidationError):
            raise
        except Exception as error:
            # The page would take a bare error for an outage, and hold back every later draft.
            log.exception("Field %d of the form %r couldn't be saved.", index, form)
            raise CsmError("The studio failed to save this. Its log says why.") from error


def _find_form(request: Request, name: str) -> Form:
    forms = Conversation.of(blocks_serving(request)).forms
    if name not in forms:
        raise NotFoundError("The studio has no such form. Reload the page.")
    return forms[name]

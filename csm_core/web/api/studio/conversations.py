"""The list of conversations, and what can be read of one."""

from csm_core import limits
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.schema import Text
from csm_core.studio.conversation.scripts import as_script
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.store.conversations import Summary
from csm_core.web.api.routing import Message, TheWorkspace, new_router
from csm_core.web.api.studio.opened import Opened
from csm_core.web.api.studio.views import ConversationChanges

router = new_router("/studio/conversations")


class Search(Message):
    words: Text = ""


class Sounding(Message):
    turn: str
    number: int
    silence: float  # seconds before it


@router.post("/search")  # what people type stays out of addresses, which proxies log
def search(workspace: TheWorkspace, asked: Search) -> list[Summary]:
    return workspace.conversations.search(asked.words)


@router.post("")
def create(workspace: TheWorkspace) -> str:
    return workspace.conversations.add()


@router.get("/{conversation}")
def changes(opened: Opened) -> ConversationChanges:
    return opened.changes()


@router.delete("/{conversation}")
def delete(opened: Opened) -> None:
    opened.workspace.conversations.set_deleted(opened.id, True)
    opened.studio.queue.stop(opened.workspace, opened.id)


@router.post("/{conversation}/restore")
def restore(opened: Opened) -> None:
    opened.workspace.conversations.set_deleted(opened.id, False)


@router.post("/{conversation}/duplicate")
def duplicate(opened: Opened) -> str:
    copy = opened.workspace.conversations.get(opened.id)
    copy.title = f"{copy.title[: limits.NAME_CHARACTERS - 7]} (copy)"
    return opened.workspace.conversations.add(copy)


@router.get("/{conversation}/script")
def script(opened: Opened) -> str:
    return as_script(opened.snapshot().conversation)


@router.get("/{conversation}/timeline")
def timeline(opened: Opened) -> list[Sounding]:
    sounding, end = [], 0
    for placed in Timeline(opened.snapshot().conversation).placed:
        silence = (placed.start - end) / SAMPLE_RATE
        sounding.append(Sounding(turn=placed.turn.id, number=placed.number, silence=silence))
        end = placed.start + placed.take.samples
    return sounding

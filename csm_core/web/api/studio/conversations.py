"""The routes by which a page starts, and creates, reads and restores conversations."""

from csm_core import limits
from csm_core.rates import SAMPLE_RATE
from csm_core.studio.conversation.speakers import next_speaker
from csm_core.studio.conversation.timeline import Timeline, speed_and_gain
from csm_core.studio.conversation.values import Id
from csm_core.studio.scripts.examples import examples
from csm_core.web.api.routing import Message, TheUser, TheWorkspace, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened
from csm_core.web.api.studio.views import ConversationChanges

router = new_router()


class Start(Message):
    """What a page needs to know when it has loaded."""

    latest: str  # the id of the conversation to open
    examples: list[str]  # their titles
    is_owner: bool
    notice: str  # for the owner, if the database seems to have been lost or replaced
    upload_bytes: int = limits.UPLOAD_BYTES
    line_characters: int = limits.LINE_CHARACTERS


class TurnTime(Message):
    """When a turn is played within the whole conversation, and for how long."""

    turn: str
    start: float  # in seconds
    seconds: float


class TurnPlayback(Message):
    """The factors by which a turn's stored audio is changed when it is played."""

    speed: float
    volume: float


class Times(Message):
    """How to play a conversation, so that it sounds as its export does."""

    playing: dict[str, TurnPlayback]  # by turn, for those that don't play as they are stored
    seconds: float
    turns: list[TurnTime]


@router.post("/studio/start")
def start(user: TheUser) -> Start:
    """Tell a new page what it needs. A workspace with no conversation gets one."""
    conversations = user.workspace.conversations
    saved = conversations.search(most=1)
    return Start(
        latest=saved[0].id if saved else conversations.add(),
        examples=list(examples()),
        is_owner=user.is_owner,
        notice=user.workspace.notice() if user.is_owner else "",
    )


@router.post("/studio/conversations")
def create(workspace: TheWorkspace) -> str:
    """Add an empty conversation, and return its id."""
    return workspace.conversations.add()


@router.get(PREFIX)
def changes(opened: Opened) -> ConversationChanges:
    """Return what has changed since the page's `Cursor`, or without one the whole conversation."""
    return opened.changes()


@router.post(f"{PREFIX}/restore")
def restore(opened: Opened) -> None:
    """Bring back a deleted conversation."""
    opened.workspace.conversations.set_deleted(opened.id, False)


@router.get(f"{PREFIX}/timeline")
def timeline(opened: Opened) -> Times:
    """Return when each turn is played, and at what speed and volume."""
    conversation = opened.read()
    whole = Timeline(conversation)
    turns = [
        TurnTime(
            turn=placed.turn.id,
            start=placed.start / SAMPLE_RATE,
            seconds=placed.samples / SAMPLE_RATE,
        )
        for placed in whole.placed
    ]
    playing = {}
    for turn in conversation.in_order():
        if not turn.chosen:
            continue
        speed, gain = speed_and_gain(conversation, turn)
        if speed != 1 or gain != 0:
            playing[turn.id] = TurnPlayback(speed=speed, volume=10 ** (gain / 20))  # from decibels
    return Times(seconds=whole.length / SAMPLE_RATE, turns=turns, playing=playing)


@router.get(f"{PREFIX}/next-speaker")
def speaker_after(opened: Opened, after: Id) -> str:
    """Return the id of the speaker who is likely to speak after this one."""
    return next_speaker(opened.snapshot(), after)

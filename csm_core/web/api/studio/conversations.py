"""What a page needs to start, and what can be read of a conversation."""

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
    latest: str  # conversation
    examples: list[str]
    is_owner: bool
    notice: str
    upload_bytes: int = limits.UPLOAD_BYTES
    line_characters: int = limits.LINE_CHARACTERS


class Sounding(Message):
    turn: str
    start: float
    seconds: float


class Playing(Message):
    speed: float
    volume: float


class Times(Message):
    playing: dict[str, Playing]  # of the turns that don't play as they are stored
    seconds: float
    turns: list[Sounding]


@router.post("/studio/start")
def start(user: TheUser) -> Start:
    saved = user.workspace.conversations.search(most=1)
    return Start(
        latest=saved[0].id if saved else user.workspace.conversations.add(),
        examples=[*examples()],
        is_owner=user.is_owner,
        notice=user.workspace.notice() if user.is_owner else "",
    )


@router.post("/studio/conversations")
def create(workspace: TheWorkspace) -> str:
    return workspace.conversations.add()


@router.get(PREFIX)
def changes(opened: Opened) -> ConversationChanges:
    return opened.changes()


@router.post(f"{PREFIX}/restore")
def restore(opened: Opened) -> None:
    opened.workspace.conversations.set_deleted(opened.id, False)


@router.get(f"{PREFIX}/timeline")
def timeline(opened: Opened) -> Times:
    whole = Timeline(opened.read())
    turns = [
        Sounding(turn=p.turn.id, start=p.start / SAMPLE_RATE, seconds=p.samples / SAMPLE_RATE)
        for p in whole.placed
    ]
    sounds = {
        turn.id: Playing(speed=speed, volume=10 ** (gain / 20))
        for turn in whole.conversation.in_order()
        if turn.chosen
        for speed, gain in [speed_and_gain(whole.conversation, turn)]
        if (speed, gain) != (1, 0)
    }
    return Times(seconds=whole.length / SAMPLE_RATE, turns=turns, playing=sounds)


@router.get(f"{PREFIX}/next-speaker")
def follower(opened: Opened, after: Id) -> str:
    return next_speaker(opened.snapshot(), after)

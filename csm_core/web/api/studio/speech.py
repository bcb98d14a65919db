"""Asking for takes and transcripts, stopping them, and seeing what the next line would hear."""

from csm_core.errors import InputError, NotReadyError
from csm_core.studio.conversation.schema import Generation, Id, Name, Seed, SpeakerId, Text
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.orders import Orders
from csm_core.studio.speech.planning import Planner
from csm_core.synthesis.context_window import deal_ids, references_of
from csm_core.web.api.routing import Message, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened
from csm_core.web.api.studio.views import ConversationChanges

router = new_router(PREFIX)


class Asked(Message):
    seed: Seed | None = None
    page: Name = ""  # whose stream of events gets the audio

    def orders(self, opened: Opened) -> Orders:
        return Orders(opened.studio, opened.workspace, opened.id, self.seed, self.page)


class TypedLine(Asked):
    text: Text
    speaker: SpeakerId | None = None  # by default, whoever is next
    turn: Id | None = None  # the id to give it, so that it can be sent again safely


class AnotherTake(Asked):
    like: Id | None = None


class HeardTurn(Message):
    turn: str | None
    speaker: int
    is_reference: bool
    tokens: list[str]
    frames: int


class NextContext(Message):
    rows: int
    room: int
    codebooks: int
    heard: list[HeardTurn]
    latest: Generation | None  # of the last take that is heard


@router.post("/lines")
def say(opened: Opened, line: TypedLine) -> ConversationChanges:
    line.orders(opened).say(line.text, line.speaker, line.turn)
    return opened.changes()


@router.post("/turns/{turn}/again")
def again(opened: Opened, turn: Id, asked: AnotherTake) -> None:
    asked.orders(opened).again(turn, asked.like)


@router.post("/turns/{turn}/redo")
def redo_from(opened: Opened, turn: Id, asked: Asked) -> None:
    asked.orders(opened).redo_from(turn)


@router.post("/render")
def render(opened: Opened, asked: Asked) -> None:
    asked.orders(opened).render()


@router.delete("/queue")
def stop(opened: Opened) -> None:
    opened.studio.queue.stop(opened.workspace, opened.id)


@router.post("/takes/{take}/transcribe")
def transcribe(opened: Opened, take: Id) -> None:
    opened.studio.transcriber.retry()
    opened.studio.recordings.transcribe(opened.workspace, opened.id, take)


@router.get("/context")
def context(opened: Opened, speaker: SpeakerId) -> NextContext | None:
    """None if no line can be spoken now. Speaking would say why."""
    snapshot = opened.snapshot()
    try:
        assembler = Assembler(opened.studio.models.synthesizer(), opened.workspace)
        planner = Planner(assembler, snapshot, None)
        heard = planner.heard_at(len(snapshot.conversation.order), speaker)
    except (InputError, NotReadyError):
        return None
    ids = deal_ids((item.speaker for item in heard), planner.fixed_ids)
    tokenizer, references = assembler.info.tokenizer, references_of(heard).values()

    def tokens(text: str) -> list[str]:
        return [
            tokenizer.decode([one], skip_special_tokens=False) for one in tokenizer.encode(text)
        ]

    return NextContext(
        rows=sum(map(assembler.rows, heard)),
        room=assembler.info.context_rows,
        codebooks=assembler.info.codebooks,
        heard=[
            HeardTurn(
                turn=item.turn,
                speaker=item.speaker,
                is_reference=index in references,
                tokens=tokens(f"[{ids[item.speaker]}]{assembler.said(item)}"),
                frames=item.frames,
            )
            for index, item in enumerate(heard)
        ],
        latest=next((item.made for item in reversed(heard) if item.made), None),
    )

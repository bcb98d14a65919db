"""What the next line would say and hear, before it is spoken."""

from typing import Annotated

from fastapi import Body

from csm_core.errors import InputError, NotReadyError
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE
from csm_core.studio.conversation.staleness import spoken_text
from csm_core.studio.conversation.take import Generation
from csm_core.studio.conversation.values import Id, Text
from csm_core.studio.speech.assembly import Assembler, spelt_words
from csm_core.studio.speech.planning import Planner
from csm_core.synthesis.context_window import assign_ids, references_of
from csm_core.web.api.routing import Message, TheStudio, TheWorkspace, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened

router = new_router()


class Preview(Message):
    spoken: str
    spelt: list[str]


class HeardTurn(Message):
    turn: str | None
    speaker: str
    is_reference: bool
    tokens: list[str]
    frames: int


class Reference(Message):
    speaker: str
    turn: str | None  # unless it is a chosen voice
    audio: str


class NextContext(Message):
    seconds: float
    rows: int
    room: int
    codebooks: int
    heard: list[HeardTurn]
    references: list[Reference]  # of all speakers who have one, heard or not
    latest: Generation | None  # of the last take that is heard


@router.post("/studio/preview")
def preview(
    studio: TheStudio, workspace: TheWorkspace, text: Annotated[Text, Body(embed=True)]
) -> Preview:
    said, info = spoken_text(text, workspace.settings().pronunciations), studio.models.info
    return Preview(spoken=said, spelt=spelt_words(info, said) if info else [])


@router.get(f"{PREFIX}/context")
def context(opened: Opened, speaker: Id) -> NextContext | None:
    """None if no line can be spoken now. Speaking would say why."""
    snapshot = opened.snapshot()
    conversation = snapshot.conversation
    try:
        assembler = Assembler(opened.studio.models.synthesizer(), opened.workspace)
        planner = Planner(assembler, snapshot, None)
        heard = planner.heard_at(len(conversation.order), conversation.speaker_number(speaker))
    except (InputError, NotReadyError):
        return None
    ids = assign_ids((item.speaker for item in heard), planner.fixed_ids)
    tokenizer, references = assembler.info.tokenizer, references_of(heard).values()

    def tokens(text: str) -> list[str]:
        return [
            tokenizer.decode([one], skip_special_tokens=False) for one in tokenizer.encode(text)
        ]

    return NextContext(
        seconds=sum(item.frames for item in heard) * FRAME_SAMPLES / SAMPLE_RATE,
        rows=sum(map(assembler.rows, heard)),
        room=assembler.info.context_rows,
        codebooks=assembler.info.codebooks,
        heard=[
            HeardTurn(
                turn=item.turn,
                speaker=conversation.speakers[item.speaker].id,
                is_reference=index in references,
                tokens=tokens(f"[{ids[item.speaker]}]{assembler.said(item)}"),
                frames=item.frames,
            )
            for index, item in enumerate(heard)
        ],
        references=[
            Reference(
                speaker=conversation.speakers[item.speaker].id,
                turn=item.turn,
                audio=str(item.audio),
            )
            for item in planner.references().values()
        ],
        latest=next((item.made for item in reversed(heard) if item.made), None),
    )

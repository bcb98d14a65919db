"""Shows the next line's spoken form and its context, before the line is spoken."""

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
from csm_core.synthesis.synthesizer import ModelInfo
from csm_core.web.api.routing import Message, TheStudio, TheWorkspace, new_router
from csm_core.web.api.studio.opened import PREFIX, Opened

router = new_router()


class Preview(Message):
    """How a typed text would be said."""

    spoken: str  # with numbers and symbols in words
    spelt: list[str]  # the words that the practice model would say letter by letter


class HeardTurn(Message):
    """One item of the context: a voice, a recording, or a piece of a take."""

    turn: str | None  # the id of its turn; None for a voice that was chosen for the speaker
    speaker: str
    is_reference: bool  # whether this item defines its speaker's voice
    tokens: list[str]  # its text, split as the prompt has it
    frames: int  # the length of its audio, in codec frames


class Reference(Message):
    """The audio that defines a speaker's voice."""

    speaker: str
    turn: str | None  # the id of its turn; None for a voice that was chosen for the speaker
    audio: str  # the name of a stored file


class NextContext(Message):
    """The context that the model would get with a speaker's next line."""

    seconds: float  # the total length of its audio
    rows: int  # the positions that it fills in the model's prompt
    room: int  # the most rows that a context may fill
    codebooks: int
    heard: list[HeardTurn]
    references: list[Reference]  # of all speakers who have one, in the context or not
    latest: Generation | None  # how the last generated take in the context was made


@router.post("/studio/preview")
def preview(
    studio: TheStudio, workspace: TheWorkspace, text: Annotated[Text, Body(embed=True)]
) -> Preview:
    """Show how a text would be said."""
    spoken = spoken_text(text, workspace.settings().pronunciations)
    info = studio.models.info
    return Preview(spoken=spoken, spelt=spelt_words(info, spoken) if info else [])


@router.get(f"{PREFIX}/context")
def context(opened: Opened, speaker: Id) -> NextContext | None:
    """Describe the context of this speaker's next line.

    The answer is null if no line can be spoken now. A request to speak one would say why.
    """
    snapshot = opened.snapshot()
    conversation = snapshot.conversation
    try:
        assembler = Assembler(opened.studio.models.synthesizer(), opened.workspace)
        planner = Planner(assembler, snapshot, None)
        items = planner.context_at(len(conversation.order), conversation.speaker_number(speaker))
    except (InputError, NotReadyError):
        return None

    # `item.speaker` is an index into the cast. The prompt numbers its speakers separately.
    prompt_ids = assign_ids((item.speaker for item in items), planner.fixed_ids)
    reference_indices = references_of(items).values()
    turns = [
        HeardTurn(
            turn=item.turn,
            speaker=conversation.speakers[item.speaker].id,
            is_reference=index in reference_indices,
            tokens=_tokens(assembler.info, f"[{prompt_ids[item.speaker]}]{assembler.said(item)}"),
            frames=item.frames,
        )
        for index, item in enumerate(items)
    ]
    references = [
        Reference(
            speaker=conversation.speakers[item.speaker].id, turn=item.turn, audio=str(item.audio)
        )
        for item in planner.references().values()
    ]
    generations = [item.generation for item in items if item.generation]
    return NextContext(
        seconds=sum(item.frames for item in items) * FRAME_SAMPLES / SAMPLE_RATE,
        rows=sum(assembler.rows(item) for item in items),
        room=assembler.info.context_rows,
        codebooks=assembler.info.codebooks,
        heard=turns,
        references=references,
        latest=generations[-1] if generations else None,
    )


def _tokens(info: ModelInfo, text: str) -> list[str]:
    """Split a text into the model's tokens, with the special ones, each as text."""
    token_ids = info.tokenizer.encode(text)
    return [info.tokenizer.decode([token_id], skip_special_tokens=False) for token_id in token_ids]

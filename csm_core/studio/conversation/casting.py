"""Who has which voice, and who speaks next."""

from collections.abc import Collection
from itertools import islice

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Conversation, OwnVoice, Voice
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.library import Library, Sample, keep

LOOK_BACK = 100  # turns, for someone to answer a monologue


def voices_by_name(
    library: Library, source: Workspace, target: Workspace, names: Collection[str]
) -> dict[str, Voice | OwnVoice]:
    """A speaker who is named as a voice of `source`'s library has that voice, kept in `target`."""
    known = {name.casefold() for name in library.names(source, fetched=False)}
    return {n: keep(target, library.sample(source, n)) for n in names if n.casefold() in known}


def voice_of_turn(
    workspace: Workspace, conversation: Conversation, turn_id: str
) -> Voice | OwnVoice:
    """What the model hears of a recording, as a voice to choose."""
    if not (take := conversation.recording_of(turn := conversation.turn(turn_id))):
        raise InputError("Only a recording can be made a voice.")
    text, stop = take.excerpt(conversation.text_of(turn))
    if not text:
        raise InputError("The recording has no words yet. Wait for them, or type them.")
    return keep(
        workspace, Sample(workspace.files.audio(take.audio)[:stop], text, "their recording")
    )


def keep_recorded_voice(workspace: Workspace, conversation_id: str, turn_id: str) -> None:
    """A recording that sets its speaker's voice goes on doing so, once its turn is spoken anew."""
    snapshot = workspace.conversations.snapshot(conversation_id)
    conversation, turn = snapshot.conversation, snapshot.conversation.turn(turn_id)
    recorded = (
        one.id
        for one in conversation.in_order()
        if one.speaker == turn.speaker and one.in_context and conversation.recording_of(one)
    )
    reference = snapshot.index.cleanest.get(turn.speaker) or next(recorded, None)
    own = conversation.chosen(turn)
    if own and reference == turn_id and not conversation.speakers[turn.speaker].has_voice:
        text, stop = own.excerpt(own.text or turn.text)  # the turn's may be the new words
        audio = (
            workspace.files.put_audio(workspace.files.audio(own.audio)[:stop])
            if own.pieces
            else own.audio
        )
        if text:
            with workspace.conversations.edit(conversation_id, None) as now:
                edits.cast(
                    now,
                    turn.speaker,
                    Voice(name="their recording", transcript=text, audio=audio, samples=stop),
                )


def cast_all(conversation: Conversation, voices: dict[str, Voice | OwnVoice]) -> None:
    by_name = {name.casefold(): voice for name, voice in voices.items()}
    for number, speaker in enumerate(conversation.speakers):
        if voice := by_name.get(speaker.name.casefold()):
            edits.cast(conversation, number, voice)


def next_speaker(snapshot: Snapshot, after: int | None = None) -> int:
    """It goes round until it reaches someone who has spoken. Then two people answer each other.

    `after` is the speaker of a turn that is still on its way.
    """
    conversation = snapshot.conversation
    turns = map(conversation.turns.__getitem__, islice(reversed(conversation.order), LOOK_BACK))
    speakers = (turn.speaker for turn in turns if turn.kind == "speech")
    if (last := next(speakers, None) if after is None else after) is None:
        return 0
    following = (last + 1) % len(conversation.speakers)
    if not snapshot.index.lines[following]:
        return following
    return next((speaker for speaker in speakers if speaker != last), following)

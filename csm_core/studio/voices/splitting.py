"""Replaces a recording by its turns, each given to the speaker whose voice it is."""

import time
from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from csm_core import limits
from csm_core.audio.samples import between
from csm_core.errors import InputError, LoadError
from csm_core.jobs import Steps, within
from csm_core.recognition.clustering import are_apart
from csm_core.recognition.diarization import Diarization, diarize
from csm_core.recognition.speakers import SpeakerModel
from csm_core.recognition.transcriber import Transcriber
from csm_core.recognition.voiceprints import Windows
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.index import Snapshot
from csm_core.studio.conversation.schema import Conversation, Source, StoredTake, Turn, new_id
from csm_core.studio.store.workspace import Workspace
from csm_core.studio.voices.recorded import WHOLE_SAMPLES, cut_take, source_of

SORTED, HEARD = 0.1, 0.9  # of the job, once the people are known, and their words
UNTOLD_SAMPLES = WHOLE_SAMPLES // 2  # without the speaker model, a longer one may be a conversation


@dataclass(frozen=True)
class Splitter:
    transcriber: Transcriber
    speakers: SpeakerModel
    workspace: Workspace
    conversation_id: str
    page: str

    def steps(self, take_id: str, people: int | None = None, is_asked: bool = False) -> Steps[bool]:
        """Returns whether it was split. Unless it `is_asked`, typed words keep it whole."""

        def recording() -> StoredTake:
            return edits.recording(self._now().conversation, take_id)

        def is_wanted(conversation: Conversation) -> bool:
            turn = conversation.turn(whole.turn)
            return turn.chosen == take_id and (is_asked or not turn.text)

        whole, files = recording(), self.workspace.files
        if not is_wanted(self._now().conversation):
            return False
        if whole.source:
            _check_none_respoken(self._now().conversation, whole.source.audio)
        audio, encoder = files.audio(source := source_of(whole).audio), self.speakers.encoder()
        found = yield from within(diarize(audio, encoder, people), 0, SORTED, recording)
        stretches = found.stretches
        is_long = len(audio) > (WHOLE_SAMPLES if encoder else UNTOLD_SAMPLES)
        if len(stretches) < (1 if whole.source else 2) or not (
            is_long or is_asked or len(found.people) > 1
        ):
            return False
        if len(stretches) + len(self._now().conversation.order) > limits.TURNS:
            raise InputError(f"A conversation can have {limits.TURNS:,} turns. Use a shorter one.")
        clips = self.transcriber.each(
            [between(audio, one.start, one.stop) for one in stretches],
            self.workspace.settings().for_transcripts,
        )
        try:
            texts = yield from within(clips, SORTED, HEARD, recording)
        except LoadError:  # the transcriber's status says why, and the words can be typed
            texts = [""] * len(stretches)
        takes, has_words = list[tuple[int, StoredTake]](), any(texts)
        for (person, start, stop, clarity), text in zip(stretches, texts, strict=True):
            place = Source(
                audio=source, start=start, clarity=clarity * (bool(text) or not has_words)
            )
            takes.append(
                (person, cut_take(files, new_id(), place, stop - start, text, whole.original))
            )
            yield HEARD + (1 - HEARD) * len(takes) / len(texts)
        known = self._known_voices(source) if encoder else {}
        label, ordered = ("split", time.time()) if is_asked else ("recording", whole.made)
        with self.workspace.conversations.edit(
            self.conversation_id, label, self.page, ordered
        ) as conversation:
            if not is_wanted(conversation):
                return False
            old = [
                turn.id for turn in conversation.in_order() if _is_from(conversation, turn, source)
            ]
            numbers = _deal(conversation, found, known, old)
            if not whole.text:  # in case the split is undone
                conversation.takes[take_id] = whole.replace(text=" ".join(filter(None, texts)))
            after = old[0]
            for person, take in takes:
                # A laugh or a cough has no words, and a line that would hear it needs them.
                turn = Turn(
                    id=take.turn,
                    speaker=numbers[person],
                    in_context=bool(take.text) or not has_words,
                )
                edits.insert(conversation, turn, after)
                edits.add_take(conversation, take)
                after = turn.id
            edits.delete(conversation, *old)
        return True

    def _now(self) -> Snapshot:
        return self.workspace.conversations.snapshot(self.conversation_id)

    def _known_voices(self, source: str) -> dict[int, Windows]:
        """Of the speakers who have one apart from this recording."""
        snapshot, encoder = self._now(), self.speakers.encoder()
        conversation, sounds = snapshot.conversation, dict[int, str]()
        for turn in conversation.in_order():
            if (take := conversation.chosen(turn)) and not _is_from(conversation, turn, source):
                is_best = snapshot.index.cleanest.get(turn.speaker) == turn.id
                if not take.generation and (is_best or turn.speaker not in sounds):
                    sounds[turn.speaker] = take.audio
        sounds |= {n: one.voice.audio for n, one in enumerate(conversation.speakers) if one.voice}
        files = self.workspace.files
        return {
            number: encoder.of_clip(files.audio(sound)[:WHOLE_SAMPLES])
            for number, sound in sounds.items()
            if encoder and files.is_whole(sound)
        }


def _is_from(conversation: Conversation, turn: Turn, source: str) -> bool:
    take = conversation.recording_of(turn)
    return bool(take and source_of(take).audio == source)


def _check_none_respoken(conversation: Conversation, source: str) -> None:
    for take in conversation.takes.values():
        turn = conversation.turns.get(take.turn)
        chosen = turn and conversation.chosen(turn)
        if chosen and chosen.generation and not take.generation and source_of(take).audio == source:
            raise InputError(
                f"Turn {conversation.order.index(take.turn) + 1} has been spoken anew. "
                "First flip back to its recording, or delete it."
            )


def _as_before(conversation: Conversation, found: Diarization, old: list[str]) -> dict[int, int]:
    """If it was split before, each person stays with the speaker who had most of their time."""
    shared = Counter[tuple[int, int]]()
    starts = [stretch.start for stretch in found.stretches]
    for turn in map(conversation.turn, old):
        if (take := conversation.chosen(turn)) and take.source:
            first, last = take.source.start, take.source.start + take.samples
            near = found.stretches[max(bisect(starts, first) - 1, 0) : bisect(starts, last)]
            for person, start, stop, _ in near:
                shared[person, turn.speaker] += min(stop, last) - max(start, first)
    return _paired((pair for pair, _ in (+shared).most_common()), {})


def _paired(pairs: Iterable[tuple[int, int]], numbers: dict[int, int]) -> dict[int, int]:
    """People and speakers, the likeliest first, and each only once."""
    for who, number in pairs:
        if who not in numbers and number not in numbers.values():
            numbers[who] = number
    return numbers


def _deal(
    conversation: Conversation, found: Diarization, known: dict[int, Windows], old: list[str]
) -> dict[int, int]:
    """Each person's speaker: the one who sounds like them, or else one who isn't anybody yet."""
    asked = conversation.turns[old[0]].speaker
    if len(found.people) < 2:
        return {0: asked}
    pairs = [
        (float(person.mean @ voice.mean), who, number)
        for who, person in enumerate(found.people)
        for number, voice in known.items()
        if len(voice.spans) and not are_apart(person, voice)
    ]
    alike = ((who, number) for _, who, number in sorted(pairs, reverse=True))
    numbers = _paired(alike, _as_before(conversation, found, old))
    others = (turn for turn in conversation.in_order() if turn.id not in old and turn.chosen)
    taken = {turn.speaker for turn in others} | {
        n for n, one in enumerate(conversation.speakers) if one.has_voice
    }
    for who in (who for who in range(len(found.people)) if who not in numbers):
        taken.update(numbers.values())
        numbers[who] = next(n for n in count() if n not in taken) if asked in taken else asked
        if numbers[who] == len(conversation.speakers):
            edits.add_speaker(conversation)
    return numbers

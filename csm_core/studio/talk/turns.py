"""A talk's side of the conversation: its turns are stored, and answers are planned on them."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from csm_core.audio.level import as_context
from csm_core.audio.samples import to_16_bits
from csm_core.errors import InputError, LoadError
from csm_core.jobs import Job
from csm_core.rates import Audio
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.conversation.staleness import cached_spoken_parts
from csm_core.studio.conversation.take import Recording, StoredTake
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.context import ContextItem, frames_in
from csm_core.studio.speech.planning import PlannedLine, Planner
from csm_core.studio.speech.take_store import TakeStore
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.talk.answer import Answer, Plan
from csm_core.studio.talk.chat import messages_for
from csm_core.studio.talk.roles import answerer_in, person_in
from csm_core.studio.talk.services import TalkServices
from csm_core.studio.talk.truncation import played_part_of
from csm_core.synthesis.request import RECORDED
from csm_core.text.spoken.spoken_form import with_pauses


@dataclass(frozen=True)
class TalkTurns:
    services: TalkServices
    opened: OpenConversation

    def person(self) -> str:
        return person_in(self.opened)

    def transcribe(self, audio: Audio) -> Job[str]:
        options = self.opened.workspace.settings().for_transcripts
        return self.services.transcriber.transcribe(audio, options, self.opened.workspace.owner)

    def plan(self, audio: Audio | None = None, words: str = "") -> Plan:
        """For an answer to the conversation, and to this utterance, which isn't stored yet."""
        person, models = self.person(), self.services.models
        speaker = answerer_in(self.services.library, self.opened)
        assembler = Assembler(models.synthesizer(), self.opened.workspace)
        snapshot = self.opened.snapshot()
        conversation = snapshot.conversation
        planner = Planner(assembler, snapshot, models.chosen_id)
        number = conversation.speaker_number(speaker)
        items = [item for item in planner.context_at(len(conversation.order), number) if item.text]
        if audio is not None:
            sound = _as_stored(audio)
            heard = conversation.speaker_number(person)
            items.append(ContextItem(heard, words, RECORDED, frames_in(len(sound)), sound))
        character, pending = assembler.settings.character, (person, words) if words else None
        messages = messages_for(conversation, speaker, models.is_practising, character, pending)
        return Plan(planner, speaker, assembler.window(items, number), messages)

    def keep_typed(self, turn_id: str, text: str) -> None:
        self._insert(Turn(id=turn_id, speaker=self.person(), text=text))

    def keep_utterance(self, audio: Audio, words: str | None) -> None:
        """If its words can't be had, it is kept without them."""
        if words is None:
            with suppress(LoadError):  # the transcriber's status says why
                words = self.transcribe(audio).result()
        if words != "":
            turn = Turn(speaker=self.person())
            with suppress(InputError):  # it is silent
                audio = _as_stored(audio)
            recording, take = store_recording(self.opened.files, turn.id, audio)
            self._insert(turn, take.replace(text=words or ""), recording)

    def keep_answer(self, answer: Answer, played: int) -> None:
        if not played:
            return
        answer.done.wait()
        time_words = partial(self.services.words.of_span, self.opened.workspace)
        text, results = played_part_of(answer.clauses, played, time_words)
        if not results:
            return
        plan = answer.plan.result()
        turn = Turn(speaker=plan.speaker, text=text)
        asked = TakeRequest(turn=turn.id, made=time.time())
        line = PlannedLine(asked, turn, plan.speaker_number, 0, text, [], plan.heard, None)
        store = TakeStore(self.opened)
        take = store.take_of(plan.planner, line, plan.planner.assembler.request([], {}), results)
        is_whole = text == " ".join(clause.text for clause in answer.clauses)
        # A clause alone can read otherwise than within its line, and the take must not be stale.
        said = with_pauses(take.parts)
        if said != with_pauses(
            cached_spoken_parts(text, plan.planner.assembler.settings.pronunciations)
        ):
            turn = turn.replace(spoken=said)
        self._insert(turn, take.replace(unfinished=False, interrupted=not is_whole))

    def _insert(
        self, turn: Turn, take: StoredTake | None = None, recording: Recording | None = None
    ) -> None:
        with self.opened.edit("new line") as now:
            if turn.id not in now.turns:
                edits.insert(now, turn)
            if recording:
                now.put(recording)
            if take:
                edits.add_take(now, take)


def _as_stored(audio: Audio) -> Audio:
    """To the bit, so that its codes and its cached rows serve the later answers too."""
    return to_16_bits(as_context(audio, "What you said")[:])

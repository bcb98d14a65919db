"""Stores both sides of a talk as turns of its conversation, and plans answers on those turns."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from csm_core.audio.level import as_context
from csm_core.audio.samples import to_16_bits
from csm_core.errors import InputError, LoadError
from csm_core.jobs import HEARTBEAT, Job
from csm_core.rates import Audio
from csm_core.recognition.options import WhisperOptions
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.records import Turn
from csm_core.studio.conversation.requests import TakeRequest
from csm_core.studio.conversation.staleness import cached_spoken_parts
from csm_core.studio.conversation.take import Recording, StoredTake
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.context import ContextItem, frames_in
from csm_core.studio.speech.planned_line import PlannedLine
from csm_core.studio.speech.planning import Planner
from csm_core.studio.speech.take_building import build_take
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.talk.answer import Answer, AnswerPlan
from csm_core.studio.talk.chat import messages_for
from csm_core.studio.talk.roles import answerer_in, partner_of, person_in
from csm_core.studio.talk.services import TalkServices
from csm_core.studio.talk.truncation import played_part_of, with_only_said_words
from csm_core.synthesis.request import RECORDED, SpanResult
from csm_core.text.spoken.spoken_form import with_pauses


@dataclass(frozen=True)
class TalkTurns:
    """A talk's access to its conversation. Its methods may wait for a model or the disk."""

    services: TalkServices
    opened: OpenConversation

    def transcribe(self, audio: Audio) -> Job[str]:
        """Start a job that finds the words of the person's speech."""
        options = self.opened.workspace.settings().for_transcripts
        return self.services.transcriber.transcribe(audio, options, self.opened.workspace.job_owner)

    def plan_once_loaded(
        self, is_unwanted: threading.Event, audio: Audio | None, words: str
    ) -> AnswerPlan:
        """Wait while no speech model has loaded yet, unless the answer is dropped, and plan it."""
        models = self.services.models
        while not models.info and models.status().state == "loading":
            if is_unwanted.wait(HEARTBEAT):
                break
        return self.plan(audio, words)

    def plan(self, audio: Audio | None = None, words: str = "") -> AnswerPlan:
        """Plan an answer to the conversation and any given utterance, which isn't stored yet."""
        models = self.services.models
        person = person_in(self.opened)
        answerer = answerer_in(self.services.library, self.opened)
        assembler = Assembler(models.synthesizer(), self.opened.workspace)
        snapshot = self.opened.snapshot()
        conversation = snapshot.conversation
        planner = Planner(assembler, snapshot, models.chosen_id)

        answerer_number = conversation.speaker_number(answerer)
        stored = planner.candidates_at(len(conversation.order), answerer_number)
        candidates = [item for item in stored if item.text]  # A talk can't wait for transcripts.
        if audio is not None:
            sound = _as_stored(audio)
            utterance = ContextItem(
                speaker=conversation.speaker_number(person),
                text=words,
                rank=RECORDED,
                frames=frames_in(len(sound)),
                audio=sound,
            )
            candidates.append(utterance)

        messages = messages_for(
            conversation,
            answerer,
            simply=models.is_practising,  # The tiny practice model can say only simple words.
            character=partner_of(self.opened.workspace, conversation).character,
            pending=(person, words) if words else None,
        )
        context = assembler.fit_to_window(candidates, answerer_number)
        return AnswerPlan(planner=planner, speaker=answerer, context=context, messages=messages)

    def keep_typed(self, turn_id: str, text: str) -> None:
        """Store a line that the person has typed."""
        self._insert(Turn(id=turn_id, speaker=person_in(self.opened), text=text))

    def keep_utterance(self, audio: Audio, words: str | None) -> None:
        """Store what the person has said, unless it has no words.

        If `words` is None, the audio is transcribed first. If Whisper can't be loaded, the audio
        is stored without a transcript.
        """
        if words is None:
            with suppress(LoadError):  # The transcriber's status says why.
                words = self.transcribe(audio).result()
        if words == "":
            return
        turn = Turn(speaker=person_in(self.opened))
        with suppress(InputError):  # It is silent, and so can't be levelled.
            audio = _as_stored(audio)
        recording, take = store_recording(self.opened.files, turn.id, audio)
        self._insert(turn, take.replace(text=words or ""), recording)

    def keep_answer(self, answer: Answer, played: int) -> None:
        """Store an answer up to the last word within the `played` samples, if there is one."""
        if not played:
            return
        answer.speaking_ended.wait()
        for clause in answer.clauses:
            if broken := clause.broken_span:
                clause.results.append(with_only_said_words(broken, self._words_in(broken.audio)))
        time_words = partial(self.services.words.of_span, self.opened.workspace)
        text, results = played_part_of(answer.clauses, played, time_words)
        if not results:
            return

        plan = answer.plan.result()
        turn = Turn(speaker=plan.speaker, text=text)
        take = _take_of_answer(plan, turn, text, results)
        # Clauses were put into spoken form one by one, which can differ from the whole line's
        # spoken form. If so, store what was said on the turn, or the take would count as stale.
        said = with_pauses(take.parts)
        pronunciations = plan.assembler.settings.pronunciations
        if said != with_pauses(cached_spoken_parts(text, pronunciations)):
            turn = turn.replace(spoken=said)
        is_whole = text == " ".join(clause.text for clause in answer.clauses)
        self._insert(turn, take.replace(unfinished=False, interrupted=not is_whole))

    def _words_in(self, generated: Audio) -> str | None:
        """Return Whisper's words for generated speech, or None if Whisper can't be loaded."""
        workspace = self.opened.workspace
        options = WhisperOptions(workspace.settings().whisper)  # Such speech is always English.
        with suppress(LoadError):
            job = self.services.transcriber.transcribe(generated, options, workspace.job_owner)
            return job.result()
        return None

    def _insert(
        self, turn: Turn, take: StoredTake | None = None, recording: Recording | None = None
    ) -> None:
        with self.opened.edit("new line") as conversation:
            if turn.id not in conversation.turns:  # The page may send a typed line twice.
                edits.insert(conversation, turn)
            if recording:
                conversation.put(recording)
            if take:
                edits.add_take(conversation, take)


def _take_of_answer(
    plan: AnswerPlan, turn: Turn, text: str, results: list[SpanResult]
) -> StoredTake:
    """Build a take as the speech queue would. `build_take` ignores `position` and `spans`."""
    line = PlannedLine(
        request=TakeRequest(turn=turn.id, made=time.time()),
        turn=turn,
        speaker=plan.speaker_number,
        position=0,
        text=text,
        spans=[],
        context=plan.context,
    )
    request_with_sampling_settings = plan.assembler.request(turns=[], fixed_ids={})
    return build_take(plan.planner, line, request_with_sampling_settings, results)


def _as_stored(audio: Audio) -> Audio:
    """Level and round audio exactly as it will be stored.

    What the engine caches for the unstored utterance is then valid for the stored turn too.
    """
    return to_16_bits(as_context(audio, "What you said")[:])

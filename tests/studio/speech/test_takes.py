"""One line's way through the studio, with the practice model, Mimi and Whisper."""

import numpy as np
import pytest

from csm_core import CsmError, Engine
from csm_core.engine.request import SpokenFrame
from csm_core.model.watermark.detector import detect
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.records import Turn
from csm_core.studio.notifier import Watcher
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.planning import Planner
from csm_core.studio.voices.library import transcript_beside
from csm_core.synthesis.local import LocalSynthesizer
from csm_core.synthesis.model_spec import ModelSpec
from harness.desk import Desk
from harness.listen import whose_voice
from harness.practice import SENTENCES
from harness.server import eventually
from tests.support import misreading
from tests.support.gate import Gate

LINE = "We can talk about it tomorrow."


def heard(desk, speaker=0, synthesizer=None):
    assembler = Assembler(synthesizer or desk.studio.models.synthesizer(), desk.workspace)
    planner = Planner(assembler, desk.workspace.conversations.snapshot(desk.id), None)
    return [item.turn for item in planner.context_at(len(desk.now.order), speaker)]


def test_a_line_is_streamed_stored_and_heard_by_the_next(desk, voices):
    recorded = desk.record(1, voices["John"], transcript_beside(voices["John"]))
    take = desk.speak("I have 2 children.", 1, seed=5)

    assert (take.text, take.pieces[0].text) == ("I have 2 children.", "I have two children.")
    assert (take.generation.model, take.generation.seed) == ("practice", 5)
    streamed = np.concatenate([sound.audio for sound in desk.sounds])
    assert np.abs(streamed - desk.audio(take)).max() < 1e-4
    assert whose_voice(streamed) == "John"
    assert detect(streamed).marked
    assert not detect(desk.audio(desk.now.chosen(recorded))).marked
    assert heard(desk) == [recorded.id, take.turn]
    following = desk.speak("Yes.").generation
    assert following.cached_rows >= take.generation.prompt_rows - 1


def test_takes_are_kept_reproduced_and_marked_stale(desk):
    desk.cast(0, "Cori")
    first = desk.speak("Good morning.")
    second = desk.speak(turn=first.turn)
    assert desk.now.turns[first.turn].chosen == second.id
    assert first.generation.seed != second.generation.seed
    desk.workspace.change_settings(temperature=2)
    again = desk.speak(turn=first.turn, like=first.id)
    assert (again.generation.seed, again.generation.temperature) == (first.generation.seed, 0.9)
    assert np.abs(desk.audio(again) - desk.audio(first)).max() < 1e-3
    assert len(desk.now.takes) == 3

    desk.edit(edits.set_text, first.turn, "Good evening.")
    assert (desk.need(first.turn), heard(desk)) == ("text", [None, first.turn])
    desk.edit(edits.set_spoken, first.turn, "Good morning.")
    assert desk.need(first.turn) == ""
    desk.cast(0, "John")
    assert (desk.need(first.turn), heard(desk)) == ("voice", [None])
    desk.edit(edits.reassign, desk.speaker(1), first.turn)
    assert desk.need(first.turn) == "speaker"


def test_a_speaker_without_a_sample_keeps_the_voice_of_their_first_line(desk):
    first = desk.speak(LINE, 0, seed=1)
    voice = whose_voice(desk.audio(first))
    desk.cast(1, "John" if voice != "John" else "Linda")
    for sentence in SENTENCES[:11]:
        desk.speak(sentence, 1, seed=2)
    assert first.turn in heard(desk)
    assert desk.now.order[1] not in heard(desk)
    assert whose_voice(desk.audio(desk.speak(SENTENCES[20], 0, seed=3))) == voice
    assert whose_voice(desk.audio(desk.speak(turn=first.turn, seed=4))) == voice


def test_a_long_line_is_one_take_in_one_voice_without_a_seam(desk):
    desk.cast(0, "Cori")
    take = desk.speak(text := " ".join(SENTENCES[:7]), seed=1)
    audio = desk.audio(take)
    assert " ".join(piece.text for piece in take.pieces) == text
    assert len(take.pieces) >= 3
    for piece in take.pieces:
        assert (piece.ending, whose_voice(audio[piece.start : piece.stop])) == ("end", "Cori")
        assert np.abs(audio[piece.stop - 1 : piece.stop + 1]).max() < 0.01


@pytest.mark.parametrize(
    ("text", "message"), [("  ", "no text"), ("😀🎉", "no words"), ("日本語", "no words")]
)
def test_a_line_with_nothing_to_say(desk, text, message):
    with pytest.raises(CsmError, match=message):
        desk.speak(text)
    assert [message in turn.failure_cause for turn in desk.now.in_order()] == [True] * bool(
        text.strip()
    )


def spoil_frames(engine, monkeypatch, spoil):
    runner = engine._worker.runner
    step = runner.step
    monkeypatch.setattr(runner, "step", lambda jobs: [*map(spoil, jobs, step(jobs))])


def test_an_end_on_the_first_frame_is_tried_again(desk, engine, monkeypatch):
    unlucky = {7}

    def spoil(job, frame):
        ends = job.request.sampling.seed in unlucky or not unlucky
        return SpokenFrame([0] * 8, frame.audio) if ends else frame

    spoil_frames(engine, monkeypatch, spoil)
    assert desk.speak("Hello.", seed=7).samples > 5000
    unlucky.clear()
    with pytest.raises(CsmError, match="stayed silent 4 times"):
        desk.speak("Hello.")
    assert len(desk.now.takes) == 1


def test_a_line_that_falls_silent_is_stopped_trimmed_marked_and_retaken(desk, engine, monkeypatch):
    def spoil(job, frame):
        if job.request.sampling.seed != 7:
            return frame
        speaks = 10 <= job.frames < 18
        tone = np.sin(np.arange(1920, dtype=np.float32) / 9) * 0.2 * speaks
        return frame._replace(codes=[1] * 8, audio=tone, marked=tone)

    spoil_frames(engine, monkeypatch, spoil)
    desk.workspace.change_settings(check=True)
    best = desk.speak("Good morning my friend.", seed=7)
    bad, good, _ = desk.now.takes.values()
    assert (bad.pieces[0].ending, bad.failed) == ("silence", True)
    assert bad.samples <= 16 * 1920
    assert (best.id, good.failed, desk.now.chosen(desk.now.turns[bad.turn])) == (
        good.id,
        False,
        good,
    )


def misread(desk, monkeypatch, wrong):
    misreading.misread(monkeypatch, desk.studio, wrong)
    desk.workspace.change_settings(check=True)
    desk.cast(0, "John")


def test_a_take_that_stays_bad_is_marked_and_not_heard_until_accepted(desk, monkeypatch):
    said = iter(["We can talk.", "We can talk about it.", "We can."])
    misread(desk, monkeypatch, lambda _: next(said))
    best = desk.speak(LINE)
    assert [take.faults for take in desk.now.takes.values()] == [3, 1, 4]
    assert best.pieces[0].check.flagged == (5,)
    assert best.pieces[0].check.problems == ("Missing: tomorrow.",)
    assert (desk.now.turns[best.turn].chosen, heard(desk)) == (best.id, [None])
    assert len({sound.stream_id for sound in desk.sounds}) == 1  # retakes aren't played
    assert not any(take.unfinished for take in desk.now.takes.values())

    desk.edit(edits.accept, best.id)
    assert heard(desk) == [None, best.turn]
    for _ in range(2):
        desk.undo()
    assert desk.now.order == []


def test_a_take_chosen_during_a_check_stays_chosen(desk, monkeypatch):
    first, said = desk.speak("Yes please."), iter(["No.", "Yes please.", "Yes please."])

    def choosing(_):
        if (text := next(said)) != "No.":
            desk.edit(edits.choose, first.id)
        return text

    misread(desk, monkeypatch, choosing)
    desk.speak(turn=first.turn)
    assert (len(desk.now.takes), desk.now.turns[first.turn].chosen) == (4, first.id)


def test_only_the_bad_piece_of_a_long_line_is_spoken_again(desk, monkeypatch):
    asked = []
    misread(desk, monkeypatch, lambda p: asked.append(p) or ("No." if p.seed == 9 else p.text))
    opening = "I think that we should leave very early in the morning."
    best = desk.speak(
        f"{opening} Then we will have time for a long walk together before dinner.", seed=9
    )
    assert [part.text == opening for part in asked] == [True, False, True, True]
    assert (best.failed, len(best.pieces)) == (False, 2)


def test_a_long_line_is_retaken_for_as_long_as_that_mends_pieces(desk, monkeypatch):
    first = "I think that we should leave very early in the morning."
    second = "Then we will have time for a long walk together before dinner."
    misses = {first: iter([True, False, False]), second: iter([True, True, True, True, False])}
    misread(desk, monkeypatch, lambda span: "No." if next(misses[span.text]) else span.text)
    best = desk.speak(f"{first} {second}", seed=9)
    assert (best.failed, len(desk.now.takes), best.id) == (False, 5, [*desk.now.takes][-1])


@pytest.mark.parametrize("check", [True, False])
def test_three_takes_are_spoken_together_and_the_checks_choose(desk, engine, monkeypatch, check):
    first, sounds = desk.speak(LINE), []
    said = iter(["We can talk.", LINE, "We can."])
    misread(desk, monkeypatch, lambda _: next(said))
    desk.workspace.change_settings(check=check)
    gate = Gate(engine, monkeypatch)
    with desk.studio.notifier.watching(
        desk.workspace.key, Watcher("desk", desk.id, list, sounds.append)
    ):
        lines = desk.orders(seed=3).again(first.turn, takes=3)
        scheduler = engine._worker._scheduler
        eventually(lambda: len(scheduler.running) + len(scheduler.waiting) == 3)
        gate.allow()
        assert lines.wait(60)
    _, *takes = desk.now.takes.values()
    assert len({take.generation.seed for take in takes}) == max(map(len, gate.batches)) == 3
    assert [take.failed for take in takes] == [check, False, check]
    assert desk.now.turns[first.turn].chosen == takes[check].id
    assert sum(len(sound.audio) for sound in sounds) == takes[0].samples
    desk.undo()
    assert desk.now.turns[first.turn].chosen == first.id


def test_a_typed_line_keeps_its_pauses_in_its_take(desk):
    take = desk.speak("[pause 0.5s] (softly) Yes. [pause 1x] No. [beat]")
    first, second = take.pieces
    assert (first.text, first.start, take.samples - second.stop) == ("Yes.", 12_000, 24_000)
    assert second.start - first.stop == first.stop - first.start
    assert (sum(len(sound.audio) for sound in desk.sounds), desk.need(take.turn)) == (
        take.samples,
        "",
    )
    assert desk.speak(turn=take.turn, like=take.id).audio == take.audio
    desk.edit(edits.set_text, take.turn, "[pause 0.5s] (loudly) Yes. [pause 1x] No. [pause]")
    assert desk.need(take.turn) == ""
    desk.edit(edits.set_text, take.turn, "[pause 0.5s] Yes. [pause 2x] No. [beat]")
    assert desk.need(take.turn) == "text"
    for alone in ("[pause 2s]", "(A door opens.)"):
        desk.speak(alone)
    assert [turn.kind for turn in desk.now.in_order()] == ["speech", "pause", "direction"]


def test_the_practice_models_takes_are_no_context_for_another(desk, standin_folder):
    desk.speak("Hello.")
    with Engine.load(standin_folder) as other:
        assert heard(desk, 0, LocalSynthesizer(other)) == []


def test_a_missing_file_is_named_and_can_be_worked_around(desk):
    take = desk.speak("Hello.")
    desk.workspace.files.path(take.generation.codes).unlink()
    assert desk.speak("No.").generation.prompt_rows > 10  # its audio serves
    desk.workspace.files.path(take.audio).unlink()
    with pytest.raises(CsmError, match="Turn 1: An audio file is missing"):
        desk.speak("Yes.")
    desk.speak(turn=take.turn)
    assert desk.speak("Yes.").samples


def test_workspaces_share_no_cached_rows_or_codes(studio, engine, monkeypatch):
    encoded, encode = [], engine._prompts._codec.encode
    monkeypatch.setattr(engine._prompts._codec, "encode", lambda a: encoded.append(1) or encode(a))
    cached = []
    for name in ("ann", "bob", "bob"):
        desk = Desk(studio, studio.visitor(name))
        desk.cast(0, "John")
        cached.append(desk.speak("My number is four.").generation.cached_rows)
    assert (cached[:2], cached[2] > 50, len(encoded)) == ([0, 0], True, 2)


def test_a_cast_of_64_shares_the_lowest_ids(desk, engine, monkeypatch):
    prompts, stream = [], engine.stream

    def noting(text, *, speaker, context, **options):
        prompts.append([*(turn.speaker for turn in context), speaker])
        return stream(text, speaker=speaker, context=context, **options)

    monkeypatch.setattr(engine, "stream", noting)
    desk.script("".join(f"Actor {n}: Yes.\n" for n in range(64)))
    desk.cast(63, "John")
    with pytest.raises(CsmError, match="64 speakers at most"):
        desk.edit(speakers.add_speaker)
    for turn in desk.now.order[40:50]:
        desk.speak(turn=turn)
    assert prompts[:3] == [[0, 1], [0, 1, 2], [0, 1, 2, 3]]
    assert all(ids == [*range(len(ids))] and len(ids) <= 8 for ids in prompts)
    assert whose_voice(desk.audio(desk.speak("Good morning my friend.", 63, seed=1))) == "John"


def test_takes_are_stale_for_another_model_but_not_for_a_stand_in(
    desk, standin_folder, monkeypatch
):
    turn, models = desk.speak("Hello.").turn, desk.studio.models
    monkeypatch.setattr(models, "spec", other := ModelSpec(str(standin_folder)))
    assert desk.need(turn) == ""
    with Engine.load(standin_folder) as engine:
        monkeypatch.setattr(models, "_loaded", other)
        monkeypatch.setattr(models, "_synthesizer", LocalSynthesizer(engine))
        assert desk.need(turn) == "model"


def test_undoing_an_edit_keeps_a_take_that_landed_after_it(desk):
    desk.edit(edits.insert, turn := Turn(speaker=desk.speaker(0), text="Yes."))
    desk.edit(edits.set_text, turn.id, "No.")
    take = desk.speak(turn=turn.id)
    desk.undo()
    assert (desk.now.turns[turn.id].chosen, desk.need(turn.id)) == (take.id, "text")


def test_a_comparison_differs_only_in_what_is_heard(desk, monkeypatch):
    desk.cast(0, "John")
    first = desk.speak("Good morning.", 0)
    with pytest.raises(CsmError, match="hears no earlier turn"):
        desk.orders().compare(first.turn)
    with pytest.raises(CsmError, match="Speaker 2 has no voice apart from this line"):
        desk.orders().compare(desk.speak("Hello.", 1).turn)
    turn, asked = desk.speak("Is that you?", 0).turn, []
    synthesizer = desk.studio.models.synthesizer()
    synthesize = synthesizer.synthesize
    monkeypatch.setattr(synthesizer, "synthesize", lambda one: asked.append(one) or synthesize(one))
    assert desk.orders().compare(turn).wait(60)
    assert ([len(one.turns) for one in asked], asked[0].spans) == ([2, 4], asked[1].spans)
    *_, alone, together = desk.now.takes.values()
    assert (alone.generation.alone, desk.now.turns[turn].chosen) == (True, together.id)
    assert desk.speak(turn=turn, like=alone.id).audio == alone.audio
    assert len(asked[-1].turns) == 2

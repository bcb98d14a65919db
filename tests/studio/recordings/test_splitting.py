"""A recording of several people: its turns, putting them right, and carrying it on."""

import io
import json
import sys
from functools import partial

import numpy as np
import pysubs2
import pytest
import soundfile

from csm_core import CsmError, load_audio
from csm_core.audio.files import resampled
from csm_core.model.watermark.detector import detect
from csm_core.recognition import activity
from csm_core.recognition.silero import VoiceActivity
from csm_core.recognition.speakers import SpeakerModel
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.timeline import Timeline
from csm_core.studio.export.mix import Mix
from csm_core.studio.export.project import import_project, write_project
from csm_core.studio.export.sound import SoundOptions
from csm_core.studio.notifier import Watcher
from csm_core.studio.speech.assembly import Assembler
from csm_core.studio.speech.planning import Planner
from csm_core.studio.store.opened import OpenConversation
from csm_core.studio.voices import library
from csm_core.studio.voices.clips import add_clip
from csm_core.synthesis.context_window import references_of
from csm_core.synthesis.model_spec import ModelSpec
from csm_core.text.compare import compare
from harness.desk import run_job
from harness.listen import whose_voice
from harness.server import eventually


def split(desk, path, speaker=0):
    desk.record(speaker, path)
    eventually(lambda: not desk.transcribing)
    return desk.now.in_order()


def heard(desk, take):
    return desk.studio.transcriber.transcribe(desk.audio(take)).result().lower()


def test_voice_activity_finds_speech_and_no_noise_and_leaves_torch_its_threads(context):
    noise = np.random.default_rng(0).normal(0, 0.03, 64 * activity.STEP).astype(np.float32)
    sound = np.concatenate([noise, resampled(context[0].audio, activity.RATE), noise])
    regions = activity.speech_regions(probabilities := VoiceActivity().probabilities(sound))
    assert (regions[0][0], regions[-1][1]) == pytest.approx((64, len(probabilities) - 64), abs=12)
    assert "silero_vad" not in sys.modules


def test_two_people_become_their_turns_in_one_step_of_undo(desk, talk, context):
    turns = split(desk, talk)
    assert desk.turn_speakers == [0, 1, 0, 1]
    for text, said in zip(desk.texts, context * 2, strict=True):
        assert not compare(said.text, text).missing
    desk.undo()
    assert not desk.now.order
    desk.redo()
    assert desk.now.in_order() == turns


def test_the_next_lines_wait_for_the_turns_and_have_their_voices(desk, talk, monkeypatch):
    land, plan_line, plans = OpenConversation.land, Planner.line, []

    def land_a_split_late(opened, label="", cause=""):
        if label == "split":  # The whole recording has its words by now.
            before = len(plans)
            eventually(lambda: len(plans) > before + 1)  # The line has seen them, and still waits.
        return land(opened, label, cause)

    def noting(planner, *arguments, **options):
        plans.append(plan_line(planner, *arguments, **options))
        return plans[-1]

    monkeypatch.setattr(OpenConversation, "land", land_a_split_late)
    monkeypatch.setattr(Planner, "line", noting)
    desk.record(0, talk)
    takes = [desk.speak("Good morning, how are you?", speaker, seed=0) for speaker in (0, 1)]
    assert [whose_voice(desk.audio(take)) for take in takes] == ["Linda", "John"]


def test_people_go_to_the_speakers_who_sound_like_them(desk, talk):
    desk.cast(0, "Cori")
    desk.cast(1, "John")
    split(desk, talk)
    assert desk.turn_speakers == [2, 1, 2, 1]


def test_one_person_stays_one_and_a_count_can_be_given(desk, context, talk, tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.tile(context[1].audio, 9), 24_000)
    turns = split(desk, path, 1)
    assert len(turns) > 1
    assert set(desk.turn_speakers) == {1}
    desk.edit(edits.delete, *desk.now.order)
    desk.studio.recordings.split(desk.opened, split(desk, talk)[2].chosen, 1)
    eventually(lambda: not desk.transcribing)
    assert len({turn.speaker for turn in desk.now.in_order()}) == 1


def test_a_recording_that_is_said_to_be_one_persons_stays_one_turn(desk, talk):
    told = []
    watcher = Watcher(desk.opened.page, desk.id, on_change=lambda: None, on_message=told.append)
    with desk.studio.notifier.watching(desk.workspace.key, watcher):
        desk.studio.recordings.add(desk.opened, desk.speaker(1), talk, "talk.wav", people=1)
        eventually(lambda: not desk.transcribing)
    assert (desk.turn_speakers, desk.texts[0].count("coffee")) == ([1], 2)
    assert "sounds like 2 people" in told[0]


@pytest.fixture
def talk_with_pauses(context, tmp_path):
    """Linda, John and Linda, with three seconds of a faint tone between them."""
    tone = 0.01 * np.sin(np.arange(72_000) / 9)
    linda, john = (turn.audio for turn in context)
    path = tmp_path / "paused.wav"
    soundfile.write(path, np.concatenate([linda, tone, john, tone, linda]), 24_000)
    return path


def test_a_recording_is_kept_whole_with_its_pauses_and_corrections(desk, cutter, talk_with_pauses):
    turns = split(desk, talk_with_pauses)
    (recording,) = desk.now.recordings.values()
    assert sum(take.samples for take in desk.chosen) < recording.samples - 5 * 24_000
    desk.edit(edits.set_text, turns[1].id, desk.texts[1].replace("Hello", "Hullo"))
    before = desk.now

    whole = cutter.keep_whole(turns[2].chosen)
    assert (desk.chosen, whole.samples) == ([whole], recording.samples)
    assert whole.text == " ".join(before.text_of(turn) for turn in before.in_order())
    align = partial(desk.studio.words.for_captions, desk.workspace)
    mix = Mix(Timeline(desk.now), desk.workspace.files, align=align)
    mix.write(captions := io.BytesIO(), "srt")
    timed = pysubs2.SSAFile.from_string(captions.getvalue().decode())
    john = next(caption for caption in timed if ": Hullo" in caption.text)
    (section,) = before.takes[turns[1].chosen].sections
    assert john.start / 1000 == pytest.approx(section.start / 24_000, abs=0.4)
    trimmed = cutter.trim(whole.id, 0, 5)
    with pytest.raises(CsmError, match="one turn already"):
        cutter.keep_whole(trimmed.id)
    desk.undo()
    desk.undo()
    assert desk.now == before


def test_a_laugh_is_kept_with_the_whole_but_missing_words_are_asked_for(desk, cutter, four_turns):
    first = desk.chosen[0]
    with desk.opened.land() as now:
        now.put(first.replace(text=""))
    with pytest.raises(CsmError, match="no words yet"):
        cutter.keep_whole(first.id)
    desk.edit(edits.change_turn, first.turn, in_context=False)  # as a split leaves a laugh
    cutter.keep_whole(first.id)
    assert [turn.in_context for turn in desk.now.in_order()] == [True]


def test_keeping_it_whole_brings_no_deleted_turn_back(desk, cutter, talk_with_pauses):
    turns = split(desk, talk_with_pauses)
    desk.edit(edits.change_turn, turns[1].id, in_export=False)
    with pytest.raises(CsmError, match="differ in what is set"):
        cutter.keep_whole(turns[0].chosen)
    desk.edit(edits.delete, turns[1].id)
    words = heard(desk, cutter.keep_whole(turns[0].chosen))
    assert "coffee" in words
    assert "weather" not in words


def test_splitting_anew_keeps_peoples_speakers_and_doubles_no_turn(desk, talk):
    def anew():
        desk.studio.recordings.split(desk.opened, desk.now.in_order()[0].chosen, 2)
        eventually(lambda: not desk.transcribing)
        return desk.now.in_order()

    split(desk, talk)
    desk.cast(1, "Cori")
    desk.speak("Yes.", 1)
    anew()
    assert desk.turn_speakers == [0, 1, 0, 1, 1]
    desk.speak(turn=desk.now.order[1])
    before, texts = desk.now.in_order(), desk.texts
    assert anew()[1] == before[1]
    assert (desk.turn_speakers, desk.texts) == ([0, 1, 0, 1, 1], texts)


def test_undoing_only_the_split_leaves_the_recording_with_its_words(desk, talk):
    desk.record(0, talk)
    desk.speak("Yes.")
    desk.undo()
    assert [text.count("coffee") for text in desk.texts] == [2, 0]


def test_a_take_is_checked_though_whole_pieces_of_it_are_kept(desk, context, tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.tile(context[1].audio, 3), 24_000)
    turn = desk.record(0, path, " ".join([context[1].text] * 3))
    desk.cast(1, "Linda")
    desk.workspace.change_settings(check=True)
    lines = desk.orders(0).again(turn.id, word=len(desk.texts[0].split()) - 2)
    assert (lines.wait(100), lines.failures, desk.need(turn.id)) == (True, {}, "")
    assert len(desk.now.chosen(desk.now.turns[turn.id]).pieces) > 1


def test_the_reference_is_the_cleanest_stretch_and_the_end_is_heard(desk, context, tmp_path):
    linda, john = (turn.audio for turn in context)
    parts = [linda[:50_000], john, linda, john]
    soundfile.write(path := tmp_path / "talk.wav", np.concatenate(parts), 24_000)
    turns = split(desk, path)
    assembler = Assembler(desk.studio.models.synthesizer(), desk.workspace)
    planner = Planner(assembler, desk.workspace.conversations.snapshot(desk.id), None)
    items = planner.context_at(len(turns), 0)
    assert (items[references_of(items)[0]].turn, items[-1].turn) == (turns[2].id, turns[3].id)


def test_without_the_speaker_model_it_splits_at_pauses(desk, context, tmp_path, monkeypatch):
    missing = SpeakerModel(str(tmp_path), desk.studio.jobs)
    monkeypatch.setattr(desk.studio.speakers, "_model", missing._model)
    parts = [np.pad(turn.audio, (0, 18_000)) for turn in context]
    soundfile.write(path := tmp_path / "talk.wav", np.concatenate(parts * 2), 24_000)
    turns = split(desk, path)
    assert len(turns) >= 4
    assert set(desk.turn_speakers) == {0}
    assert "aren't told apart" in desk.studio.speakers.status


def test_split_join_and_trim_keep_words_and_sound_together(desk, cutter, voices):
    (turn,) = split(desk, voices["John"])
    whole, words = desk.now.chosen(turn), desk.texts[0].split()
    cutter.split(turn.id, at := words.index("and"))
    one, other = desk.chosen
    assert desk.texts == [" ".join(words[:at]), " ".join(words[at:])]
    assert heard(desk, one).strip(".,").endswith("walk")
    assert heard(desk, other).startswith("and the weather")
    cutter.join(turn.id)
    joined = desk.now.chosen(desk.now.turns[turn.id])
    assert (desk.texts, joined.samples) == ([" ".join(words)], whole.samples)
    cutter.trim(joined.id, one.samples / 24_000, 99)
    assert desk.texts == [" ".join(words[at:])]
    desk.edit(edits.choose, joined.id)
    assert desk.texts == [" ".join(words)]
    with pytest.raises(CsmError, match="after the first"):
        cutter.split(turn.id, 0)


def test_merged_speakers_keep_the_others_takes_fresh(desk):
    desk.script("Ann: Yes.\nBob: No.\nJohn: Thank you.")
    desk.speak(turn=(last := desk.now.order[-1]))
    desk.edit(speakers.merge_speakers, desk.speaker(0), desk.speaker(1))
    assert [speaker.name for speaker in desk.now.speakers] == ["Bob", "John"]
    assert desk.turn_speakers == [0, 0, 1]
    assert desk.need(last) == ""


def test_a_recording_is_spoken_anew_in_its_voice_and_stays_a_take(desk, voices):
    (turn,) = split(desk, voices["John"])
    desk.edit(edits.set_text, turn.id, "Good morning, how are you?")
    for seed in range(2):
        assert whose_voice(desk.audio(desk.speak(turn=turn.id, seed=seed))) == "John"
    assert desk.need(turn.id) == ""
    desk.edit(edits.choose, turn.chosen)
    assert desk.texts[0].startswith("Hello there")


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_take_is_redone_from_a_word(desk, engine, context, tmp_path, is_recorded):
    if is_recorded:  # at the practice model's own slow pace, the only one that it can continue
        said = engine.generate(context[1].text, speaker=1, context=context, seed=0, watermark=False)
        said.save(tmp_path / "said.wav")
        desk.record(0, tmp_path / "said.wav", said.text)
    else:
        desk.cast(0, "John")
        desk.speak(context[1].text, seed=0)
    old, words = desk.now.chosen(turn := desk.now.in_order()[0]), desk.texts[0].split()
    at = words.index("and")
    desk.cast(1, "Linda")
    desk.workspace.change_settings(check=True)
    desk.edit(edits.set_text, turn.id, " ".join([*words[:at], "and the coffee was really good."]))
    assert desk.orders(0).again(turn.id, word=at).wait(100)
    new = desk.now.chosen(turn := desk.now.turns[turn.id])
    kept = new.generation.kept
    assert 0.4 < kept / old.samples < 0.8
    assert np.array_equal(desk.audio(new)[:kept], desk.audio(old)[:kept])
    found = compare(turn.text, heard(desk, new))
    assert [*found.missing, *found.extra, *found.changed] == []
    assert detect(desk.audio(new)[kept:]).marked
    assert desk.need(turn.id) == ""
    assert desk.speak("Yes.", seed=0).generation.prompt_rows > new.samples / 1920


def test_a_take_in_another_speakers_voice_is_marked_and_retaken(desk, monkeypatch):
    desk.cast(0, "Linda")
    desk.cast(1, "John")
    desk.workspace.change_settings(check=True)
    engine = desk.studio.models.synthesizer().engine
    real, calls = engine.stream, []

    def first_as_john(text, **options):
        calls.append(text)
        return real(text, **options | {"speaker": 1} if len(calls) == 1 else options)

    monkeypatch.setattr(engine, "stream", first_as_john)
    chosen = desk.speak("Good morning, how are you?", seed=0)
    first = next(iter(desk.now.takes.values()))
    assert "It sounds more like Speaker 2 than like Speaker 1." in first.pieces[0].check.problems
    assert (chosen.faults, whose_voice(desk.audio(chosen))) == (0, "Linda")


def test_the_turns_survive_a_project_and_export_from_the_original(desk, talk, tmp_path):
    sound = np.repeat(load_audio(talk), 2)
    tone = 0.02 * np.sin(np.arange(len(sound)) * 2 * np.pi / 3)  # 16 kHz
    soundfile.write(path := tmp_path / "talk.wav", sound + tone, 48_000)
    split(desk, path)
    with (project := tmp_path / "talk.csmstudio").open("wb") as file:
        assert not write_project(desk.now, desk.workspace.files, file)
    other = desk.studio.member("other")
    copy = other.conversations.get(import_project(other, project, "It"))
    assert (copy.order, copy.takes) == (desk.now.order, desk.now.takes)
    last = Timeline(copy, only=copy.order[-1:])
    Mix(last, other.files, SoundOptions(rate=48_000)).write(file := io.BytesIO(), "wav")
    audio = soundfile.read(io.BytesIO(file.getvalue()))[0]
    spectrum = abs(np.fft.rfft(audio[:48_000]))
    assert spectrum[16_000] > 50 * spectrum[15_900]
    assert np.corrcoef(audio[::2], desk.audio(last.placed[0].take))[0, 1] > 0.8


def test_a_voice_is_made_of_one_person_and_can_hold_several_clips(desk, talk, context):
    voices, workspace = desk.studio.library, desk.workspace
    _, parts, people = run_job(
        desk.studio, workspace, add_clip(desk.studio.samples, workspace, talk, "It")
    )
    *best, whole = parts
    assert (people, sorted(part.person for part in best)) == (2, [0, 0, 1, 1])
    assert whole == (None, 0, pytest.approx(20.2, abs=0.4))
    assert "holds 2 people" in desk.studio.add_voice("Mine", talk).notice
    ((key, voice),) = workspace.voices().items()
    assert voice.samples < 7 * 24_000
    assert any(not compare(turn.text, voice.transcript).missing for turn in context)
    desk.add_voice("", context[0].audio, "More.", to=key)
    assert workspace.voices()[key].transcript == f"{voice.transcript} More."
    voices.remove_last_clip(workspace, key)
    assert workspace.voices()[key] == voice


def test_a_chosen_stretch_and_a_typed_transcript_are_kept_as_given(desk, talk):
    assert desk.add_voice("Chosen", load_audio(talk), "") == ""
    assert desk.studio.add_voice("Typed", talk, text="All of it.").notice == ""
    chosen, typed = desk.workspace.voices().values()
    assert min(chosen.samples, typed.samples) > 19 * 24_000
    assert (chosen.transcript.count("coffee"), typed.transcript) == (2, "All of it.")


def test_a_long_clips_opening_keeps_its_part_of_the_typed_words(desk, context, tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.tile(context[1].audio, 8), 24_000)
    typed = " ".join([context[1].text.replace("Hello", "Hullo")] * 8)
    voice = desk.studio.add_voice("Long", path, text=typed)
    assert typed.startswith(voice.transcript)
    assert 2 <= voice.transcript.count("Hullo") <= 4
    assert voice.notice.endswith("of long.wav are used.")


def test_peoples_voices_come_first_and_are_fetched_on_first_use(desk, voices, request, tmp_path):
    desk.studio.transcriber.transcribe(load_audio(voices["John"])).result()
    hub, patch = request.getfixturevalue("hub"), request.getfixturevalue("monkeypatch")
    (path := tmp_path / library.HUMANS["Alba"][0]).parent.mkdir()
    soundfile.write(path, load_audio(voices["Cori"]), 24_000)
    hub.repositories[library.HUMAN_VOICES] = tmp_path
    patch.setattr(desk.studio.models, "spec", ModelSpec("a/model"))
    assert desk.studio.library.names(desk.workspace)[:4] == ["Alba", "Butter", "Selfie", "Cori"]
    desk.script("Alba: Hello.")
    assert not hub.fetched
    assert not any(speaker.voice for speaker in desk.now.speakers)
    desk.cast(0, "Alba")
    expected = library.transcript_beside(voices["Cori"])
    assert not compare(expected, desk.now.speakers[0].voice.transcript).missing
    with pytest.raises(CsmError, match="has no voice-donations"):
        desk.cast(0, "Butter")


def test_the_split_command_prints_a_script_and_writes_a_project(run, talk, tmp_path, desk):
    code, out, err = run("split", talk, "-o", "talk.csmstudio", "--each", "turns")
    assert (code, "People: 2" in err) == (0, True)
    printed = [*map(json.loads, out.splitlines())]
    assert [turn["speaker"] for turn in printed] == ["Speaker 1", "Speaker 2"] * 2
    assert printed[1]["text"].startswith("Hello there")
    times = [time for turn in printed for time in (turn["start"], turn["end"])]
    assert times == pytest.approx([0, 4.9, 4.9, 10.1, 10.1, 15, 15, 20.2], abs=0.4)
    assert run("split", talk, "--speakers", "1")[1].count("Speaker 2") == 0
    desk.script(out)
    assert desk.turn_speakers == [0, 1, 0, 1]
    assert len([*tmp_path.glob("turns/*.wav")]) == 4
    assert import_project(desk.workspace, tmp_path / "talk.csmstudio", "It")
    code, _, err = run("say", "Yes.", "--voice", f"Ann={talk}", "-o", "yes.wav", "--no-check")
    assert (code, "holds 2 people" in err) == (0, True)

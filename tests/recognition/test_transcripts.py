"""Loops and languages in Whisper's transcripts."""

from dataclasses import replace

import numpy as np
import pytest

from csm_core import load_audio
from csm_core.recognition.languages import language_of
from csm_core.recognition.loops import without_loop
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.transcriber import SampleRange
from harness.desk import run_job
from harness.server import eventually

ANY_LANGUAGE = WhisperOptions(languages=())


@pytest.mark.parametrize(
    ("looping", "cut"),
    [
        ("It is. " + "Yeah, yeah, " * 70 + "ye", "It is. Yeah"),
        ("So " + "I think it's a good idea. " * 30 + "I think", "So I think it's a good idea"),
        ("Well, " + "no, " * 40 + "he left.", "Well, no, he left."),
        ("はい" * 90, "はい"),
        ("No, no, no, that is not what I said to her on Monday, and you know it well.", None),
    ],
)
def test_a_loop_is_cut_to_its_phrase(looping, cut):
    assert without_loop(looping) == (cut or looping)


def test_a_loop_is_heard_again_in_shorter_pieces_and_else_cut(studio, context, monkeypatch):
    hear = studio.transcriber._hear
    longest_without_loop = 8 * 24_000

    def loop_on_long_clips(clips, options):
        return [
            replace(passage, text="Yeah, " * 147, is_cut_off=True)
            if passage.stop > longest_without_loop
            else passage
            for passage in hear(clips, options)
        ]

    monkeypatch.setattr(studio.transcriber, "_hear", loop_on_long_clips)
    both = np.concatenate([turn.audio for turn in context])
    text = studio.transcriber.transcribe(both).result()
    assert ("Yeah" in text, "coffee" in text, "weather" in text) == (False, True, True)
    longest_without_loop = 0
    assert studio.transcriber.transcribe(both[:96_000]).result() == "Yeah"


def test_speech_that_whisper_skips_is_heard_again(studio, context, monkeypatch):
    hear = studio.transcriber._hear

    def stop_early_on_long_clips(clips, options):
        return [
            replace(passage, text=passage.text[:60]) if passage.stop > 8 * 24_000 else passage
            for passage in hear(clips, options)
        ]

    monkeypatch.setattr(studio.transcriber, "_hear", stop_early_on_long_clips)
    both = np.concatenate([turn.audio for turn in context])
    assert "weather" in studio.transcriber.transcribe(both).result()


def test_what_a_person_really_repeats_stays(studio, context):
    thrice = np.tile(context[1].audio, 3)
    assert studio.transcriber.transcribe(thrice).result().count("weather") == 3


@pytest.mark.parametrize(
    ("probabilities", "seconds", "usual", "language"),
    [
        ({"cy": 0.68, "en": 0.2}, 1.5, "en", "en"),
        ({"zh": 0.39, "en": 0.012}, 0.7, "en", "en"),
        ({"es": 0.71, "en": 0.09}, 6, "en", "es"),
        ({"uk": 0.81, "ru": 0.1, "en": 0.003}, 0.9, "ru", "ru"),
        ({"en": 0.99, "de": 0.001}, 3, "de", "en"),
        ({"fr": 0.01, "de": 0.02}, 1, "en", "de"),
    ],
)
def test_only_high_odds_overrule_the_usual_language(probabilities, seconds, usual, language):
    assert language_of(probabilities, seconds, usual) == language


def test_a_short_piece_has_the_language_of_its_recording(desk, german, context, monkeypatch):
    transcriber = desk.studio.transcriber
    monkeypatch.setattr(transcriber, "_batch_size", lambda _: 1)
    spoken = load_audio(german)
    audio = np.concatenate([spoken, context[0].audio])
    scrap = SampleRange(40_000, 52_000)

    def languages(*pieces):
        steps = transcriber.transcripts(audio, list(pieces), ANY_LANGUAGE)
        return [transcript.language for transcript in run_job(desk.studio, desk.workspace, steps)]

    assert languages(scrap) == ["en"]
    pieces = [scrap, SampleRange(0, len(spoken)), SampleRange(len(spoken), len(audio))]
    assert languages(*pieces) == ["de", "de", "en"]


def test_a_german_turn_is_written_in_german_and_marked_whatever_is_set(desk, german):
    for language in ("", "en"):
        desk.workspace.change_settings(language=language)
        desk.record(0, german)
        eventually(lambda: not desk.transcribing)
    assert desk.texts[0].startswith("Guten Morgen")
    assert [take.foreign_language for take in desk.chosen] == ["de", "de"]


def test_the_commands_say_that_a_recording_is_not_english(run, german):
    for arguments in (["split", german], ["voices", "add", "Ann", german]):
        code, _, told = run(*arguments)
        assert code == 0
        assert "german.flac sounds like German. CSM speaks English" in told

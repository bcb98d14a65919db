import struct

import av
import numpy as np
import pytest
import soundfile

from csm_core import CsmError, load_audio
from csm_core.audio import files
from tests.support.media import likeness, write_media


@pytest.fixture(scope="module")
def speech(context):
    return context[1].audio


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("stereo.mp3", "libmp3lame", {"rate": 44_100, "gains": (1, 0.8)}),
        ("cover.mp3", "libmp3lame", {"picture": "png"}),
        ("phone.m4a", "aac", {"rate": 44_100}),
        ("chat.ogg", "libopus", {}),
        ("browser.wav", "libopus", {"container": "webm"}),
        ("video.mp4", "aac", {"picture": "mpeg4", "gains": (1, 1)}),
        ("call.wav", "pcm_mulaw", {"rate": 8000}),
        ("studio.wav", "pcm_s24le", {"rate": 96_000}),
        ("float.wav", "pcm_f32le", {}),
        ("left only.flac", "flac", {"gains": (1, 0)}),
        ("out of phase.wav", "pcm_s16le", {"gains": (1, -1)}),
        ("centre.wav", "pcm_s16le", {"gains": (0, 0, 1, 0, 0, 0)}),
        ("film.eac3", "eac3", {"gains": (1, 1)}),
        ("lossless.tta", "tta", {}),
        ("lossless.wv", "wavpack", {}),
        ("naïve 100%d: take?.aiff", "pcm_s16be", {}),
    ],
)
def test_an_ordinary_recording_gives_the_same_speech(speech, tmp_path, name, codec, options):
    audio = load_audio(write_media(tmp_path / name, speech, codec, **options))
    assert (audio.dtype, audio.ndim) == (np.float32, 1)
    assert len(audio) == pytest.approx(len(speech), abs=2400)
    assert likeness(audio, speech) > 0.95
    assert audio.std() == pytest.approx(speech.std(), rel=0.2)


def test_a_clean_file_is_left_as_it_is(speech, tmp_path):
    soundfile.write(tmp_path / "clean.wav", speech, 24_000, subtype="FLOAT")
    assert np.array_equal(load_audio(tmp_path / "clean.wav"), speech)


def test_joined_files_of_different_rates(speech, tmp_path):
    parts = [write_media(tmp_path / f"{r}.aac", speech, "aac", rate=r) for r in (48_000, 22_050)]
    (tmp_path / "joined.aac").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(load_audio(tmp_path / "joined.aac")) == pytest.approx(2 * len(speech), rel=0.05)


@pytest.mark.parametrize(
    "content",
    [b"", b"These are notes.", b"RIFF\x24\0\0\0WAVEfmt ", np.random.default_rng(0).bytes(9999)],
    ids=["empty", "text", "cut header", "noise"],
)
def test_what_is_not_a_recording_is_refused_by_name(tmp_path, content, capfd):
    (tmp_path / "bad.mp3").write_bytes(content)
    with pytest.raises(CsmError, match=r"bad\.mp3 is damaged, empty or not a recording"):
        load_audio(tmp_path / "bad.mp3")
    assert capfd.readouterr().err == ""


def test_a_list_of_other_files_is_not_followed(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "private.wav", speech, "pcm_s16le")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(CsmError, match="not a recording"):
        load_audio("list.wav")


def test_other_refusals(speech, tmp_path):
    with pytest.raises(CsmError, match=r"mute\.mp4 has no audio track"):
        load_audio(write_media(tmp_path / "mute.mp4", speech, None, picture="mpeg4"))
    with pytest.raises(CsmError, match="There is no file"):
        load_audio(tmp_path / "absent.wav")
    with pytest.raises(CsmError, match=r"long\.wav is longer than 2 seconds"):
        load_audio(write_media(tmp_path / "long.wav", speech, "pcm_s16le"), max_seconds=2)


def test_a_tag_that_is_not_utf_8(speech, tmp_path):
    soundfile.write(path := tmp_path / "tagged.wav", speech, 24_000)
    tag = b"INFOINAM" + struct.pack("<I", 6) + b"caf\xe9\0\0"
    clean = path.read_bytes()
    path.write_bytes(clean[:36] + b"LIST" + struct.pack("<I", len(tag)) + tag + clean[36:])
    assert len(load_audio(path)) == len(speech)


def test_monkeys_audio(tmp_path):
    """Nothing here can write it, so this is a file by hand: one frame that is marked as silence."""
    frame = struct.pack("<II", 0x80000000, 3) + bytes(24)
    descriptor = b"MAC " + struct.pack("<HH7I16x", 3990, 0, 52, 24, 4, 0, len(frame), 0, 0)
    header = struct.pack("<HHIIIHHI", 2000, 0, 73_728, 24_000, 1, 16, 1, 24_000)
    (tmp_path / "quiet.ape").write_bytes(descriptor + header + struct.pack("<I", 80) + frame)
    assert len(load_audio(tmp_path / "quiet.ape")) == 24_000


def test_every_admitted_container_is_one_that_ffmpeg_knows():
    assert set(files.CONTAINERS.split(",")) <= av.formats_available


def test_two_people_on_two_channels_are_both_kept(context, tmp_path):
    ann, bob = np.tile(context[0].audio, 5), context[1].audio * 0.5
    left, right = np.pad(ann, (0, len(bob))), np.pad(bob, (len(ann), 0))
    soundfile.write(tmp_path / "interview.wav", np.stack([left, right], 1), 24_000, "FLOAT")
    assert np.allclose(load_audio(tmp_path / "interview.wav"), left + right, atol=1e-6)


def test_one_that_is_too_long_is_refused_before_it_is_decoded(speech, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_frames", None)
    for name, codec in [("a.mp3", "libmp3lame"), ("a.webm", "libopus"), ("a.flac", "flac")]:
        with pytest.raises(CsmError, match="longer than 2 seconds"):
            load_audio(write_media(tmp_path / name, speech, codec), max_seconds=2)

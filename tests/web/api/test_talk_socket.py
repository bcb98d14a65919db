"""Talk through its socket, with real speech, Whisper and the practice model."""

import threading
import time

import httpx
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from csm_core import limits
from csm_core.errors import LoadError, NotReadyError
from csm_core.rates import FRAME_SAMPLES, SAMPLE_RATE
from csm_core.studio.conversation import speakers
from csm_core.studio.talk import answer as answer_module
from csm_core.studio.talk import roles
from csm_core.studio.talk.session import Session
from csm_core.synthesis.request import Chunk
from csm_core.web.address import Address
from harness.chat import event, streamed
from harness.desk import Desk
from harness.server import SharedAddress, eventually, free_port, serving
from harness.talker import Talker

LONG = "I think that we can go home now. Good night, and thank you."


@pytest.fixture
def talker(url, desk, chat):
    desk.workspace.change_settings(seed=1)
    with Talker(url, desk.id) as talker:
        talker.until("status", phase="listening")
        yield talker


def lines(desk, count):
    eventually(lambda: len(desk.now.order) >= count)
    now = desk.now
    return [(now.speaker_name(turn.speaker), now.text_of(turn)) for turn in now.in_order()]


def test_the_persons_own_sound_is_context_and_a_pause_is_not_the_end(
    talker, desk, chat, context, studio, monkeypatch
):
    synthesizer, asked = studio.models.synthesizer(), []
    real = synthesizer.synthesize
    monkeypatch.setattr(synthesizer, "synthesize", lambda r: asked.append(r) or real(r))
    speech, gap = context[1].audio, int(3.62 * SAMPLE_RATE)  # after "and the"
    talker.say(speech[:gap])
    talker.rest(1.2)
    eventually(
        lambda: talker.receive(0.02) or any("the" in e.get("person", "") for e in talker.events)
    )
    talker.say(speech[gap:])
    talker.rest(1)
    talker.hear_the_answer()
    (person, said), answer = lines(desk, 2)
    assert (person, answer) == ("You", ("Linda", "Yes."))
    assert said.startswith("Hello there")
    assert "nice" in said
    assert chat.asked[-1]["messages"][-1] == {"role": "user", "content": said}
    stored = desk.chosen
    heard = next(request for request in reversed(asked) if request.spans).turns[-2]
    assert np.array_equal(heard.codes, synthesizer.encode(desk.audio(stored[0]), "afresh"))
    assert np.abs(desk.audio(stored[1]) - talker.sound).max() < 1e-4
    assert [*map(desk.need, desk.now.order)] == ["", ""]


def test_silence_and_noise_start_nothing(talker, desk, chat):
    random = np.random.default_rng(0)
    seconds = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    knocks = random.normal(0, 0.5, len(seconds)) * np.exp(-30 * (seconds % 0.4))
    for noise in (random.normal(0, 0.1, len(seconds)), 0.3 * np.sin(2764 * seconds), knocks):
        talker.say(noise)
        talker.rest(2.5)
    talker.send("typed", text="Hello.")
    talker.hear_the_answer()
    assert lines(desk, 2) == [("You", "Hello."), ("Linda", "Yes.")]
    assert len(chat.asked) == 1


def test_an_interruption_keeps_only_what_was_heard(talker, desk, chat, john, studio):
    chat.answer = lambda messages: LONG if len(messages) == 2 else "Yes."
    talker.send("typed", text="Hello.")
    talker.until("sound", pcm="")
    words = studio.words.of_span(desk.workspace, talker.sound, LONG.replace(",", ""))
    talker.play(played := words[5].start)
    talker.rest(0.6)
    talker.say(john("No, thank you."))
    talker.until("hold")
    talker.rest(2.5)
    talker.until("cut")
    talker.hear_the_answer()
    assert lines(desk, 4)[1] == ("Linda", "I think that we can")
    assert chat.asked[-1]["messages"][2] == {"role": "assistant", "content": "I think that we can"}
    take = desk.chosen[1]
    assert take.interrupted
    assert not take.failed
    assert not desk.need(take.turn)
    assert played - 4800 < take.samples <= played
    assert "home" not in studio.transcriber.transcribe(desk.audio(take)).result()


def test_the_first_clause_is_spoken_while_the_rest_is_written(talker, desk, chat):
    go_on = threading.Event()

    def answer(_):
        yield event("Good morning. It")
        go_on.wait(60)
        yield from streamed(" is $5 🙂\n- one\n- two")

    chat.answer = answer
    talker.send("typed", text="Hello.")
    assert talker.until("sound")["pcm"]
    go_on.set()
    talker.hear_the_answer()
    assert lines(desk, 2)[1] == ("Linda", "Good morning. It is $5 🙂 one two")
    assert not desk.need(desk.now.order[1])


def test_faults_are_told_and_what_was_said_is_kept(talker, desk, chat, john):
    chat.answer = lambda _: [event("Good morning. And")]
    talker.send("typed", text="Hello.")
    talker.until("sound", pcm="")
    talker.play()
    assert "stopped half-way" in talker.until("trouble")["message"]
    chat.answer = lambda _: (503, "")
    talker.send("down")
    talker.say(john("Thank you."))
    talker.send("up")
    assert "refused (HTTP 503)" in talker.until("trouble")["message"]
    talker.say(john("Good night.")[:-2400])
    talker.until("status", phase="hearing")
    talker.socket.close_socket()
    texts = [text.strip(".!").lower().replace(" ", "") for _, text in lines(desk, 4)]
    assert texts == ["hello", "goodmorning", "thankyou", "goodnight"]


def test_the_persons_turn_is_kept_though_the_voice_cannot_be_had(talker, desk, studio, monkeypatch):
    def offline(*_):
        raise LoadError("The hub can't be reached.")

    roles.choose_voice(studio.library, desk.opened, "Cori")
    monkeypatch.setattr(studio.library, "find", offline)
    talker.send("typed", text="Hello.")
    assert talker.until("trouble")["message"] == "The hub can't be reached."
    assert lines(desk, 1) == [("You", "Hello.")]


@pytest.mark.parametrize("is_hushed", [True, False])
def test_what_was_heard_is_kept_when_the_engine_goes_in_mid_sentence(
    talker, desk, chat, studio, monkeypatch, is_hushed
):
    sentence = "I think that we can go home now."
    chat.answer = lambda _: sentence
    talker.send("typed", text="Hello.")
    talker.hear_the_answer()
    words = studio.words.of_span(desk.workspace, talker.sound, sentence)
    synthesizer = studio.models.synthesizer()
    real = synthesizer.synthesize

    def until_the_sixth_word(request):
        """As a remote engine's client does: it waits for the engine, and at last gives up."""
        samples = 0
        for chunk in real(request):
            samples += len(chunk.audio)
            if samples > words[5].start:
                break
            yield chunk
        while request.spans:
            if not is_hushed:
                raise NotReadyError("The engine can't be reached.")
            time.sleep(0.02)
            yield Chunk()

    monkeypatch.setattr(answer_module, "STALL_SECONDS", 0.1)
    monkeypatch.setattr(synthesizer, "synthesize", until_the_sixth_word)
    for _ in lines(desk, 2):  # With the same context and seed, the same sound comes again.
        desk.undo()
    talker.send("typed", text="Hello.")
    talker.until("sound")
    eventually(lambda: talker.receive(0.02) or len(talker.sound) > words[5].start - FRAME_SAMPLES)
    talker.play()
    if is_hushed:
        talker.send("hush")
    assert lines(desk, 2)[1] == ("Linda", "I think that we can")
    take = desk.chosen[1]
    assert (take.samples, take.interrupted) == (len(talker.sound), True)
    assert not desk.need(take.turn)


def exchange(talker):
    talker.send("typed", text="Hello.")
    talker.hear_the_answer()


def test_the_roles_stay_with_their_speakers_through_renaming_merging_and_undo(talker, desk, chat):
    desk.edit(speakers.rename_speaker, desk.speaker(0), "Sam")
    desk.edit(speakers.rename_speaker, desk.speaker(1), "Doctor")
    exchange(talker)
    assert lines(desk, 2) == [("Sam", "Hello."), ("Doctor", "Yes.")]
    desk.edit(speakers.add_speaker, "Ann")
    desk.edit(speakers.merge_speakers, desk.speaker(0), desk.speaker(2))
    exchange(talker)
    assert [name for name, _ in lines(desk, 4)] == ["Ann", "Doctor"] * 2
    assert [m["content"] for m in chat.asked[-1]["messages"][1:]] == ["Hello.", "Yes.", "Hello."]
    while desk.now.details.partner:
        desk.undo()
    exchange(talker)
    assert lines(desk, 2) == [("You", "Hello."), ("Linda", "Yes.")]


def test_each_conversation_keeps_its_own_voice_and_character(talker, desk, chat, studio):
    later = Desk(studio, desk.workspace)
    roles.choose_voice(studio.library, later.opened, "Cori")
    roles.choose_character(later.opened, "A pirate")
    exchange(talker)
    assert lines(desk, 2)[1] == ("Linda", "Yes.")
    assert "A curious friend" in chat.asked[-1]["messages"][0]["content"]

    for name in ("Cori", "John"):  # Only a voice that comes to answer gets a speaker.
        roles.choose_voice(studio.library, desk.opened, name)
    roles.choose_character(desk.opened, "A judge")
    exchange(talker)
    assert lines(desk, 4)[3] == ("John", "Yes.")
    assert "A judge" in chat.asked[-1]["messages"][0]["content"]
    assert [speaker.name for speaker in desk.now.speakers] == ["You", "Linda", "John"]
    undone = [desk.undo() for _ in range(6)]
    assert undone[-3:] == ["Talk's character", "Talk's voice", "Talk's voice"]
    assert roles.talk_voice(studio.library, desk.opened) == "Linda"


def test_an_answerer_whose_voice_has_left_the_library_can_be_chosen_again(talker, desk, studio):
    exchange(talker)
    linda = desk.now.speakers[1]
    desk.edit(speakers.cast, linda.id, linda.voice.replace(name="Gone"))
    for name in ("Cori", "Gone"):
        roles.choose_voice(studio.library, desk.opened, name)
    assert roles.answerer_in(studio.library, desk.opened) == linda.id
    assert desk.workspace.settings().talk_voice == "Cori"


def test_a_line_is_answered_once_the_model_has_loaded(talker, desk, studio, monkeypatch):
    with monkeypatch.context() as loading:
        loading.setattr(studio.models, "_synthesizer", None)
        talker.send("typed", text="Hello.")
        talker.send("typed", text="Are you there?")
        lines(desk, 2)  # The answer that waits doesn't keep a later line from being stored.
    talker.until("sound", pcm="")
    talker.play()
    assert [text for _, text in lines(desk, 3)] == ["Hello.", "Are you there?", "Yes."]


def test_pings_are_answered_while_a_busy_machine_is_behind_the_microphone(talker, monkeypatch):
    has_time = threading.Event()
    monkeypatch.setattr(Session, "hear", lambda *_: has_time.wait(60))
    talker.rest(20)
    is_answered = talker.socket.ping().wait(30)
    has_time.set()
    assert is_answered


def test_a_talk_joins_a_conversation_that_has_other_people(url, desk, chat):
    desk.script("Linda: Hello.\nSpeaker 2: Hi.")
    desk.cast(0, "Cori")
    with Talker(url, desk.id) as talker:
        talker.send("typed", text="Who is there?")
        talker.hear_the_answer()
    assert lines(desk, 4)[2:] == [("You", "Who is there?"), ("Linda 2", "Yes.")]
    assert (
        chat.asked[0]["messages"][1]["content"]
        == "Linda: Hello.\nSpeaker 2: Hi.\nUser: Who is there?"
    )


@pytest.mark.parametrize(
    "message", [b"odd", b"00" * 40_000, "{", '{"kind": "typed", "text": " "}'], ids=range(4)
)
def test_a_bad_message_is_named_and_ends_the_talk(talker, message):
    talker.socket.send(message)
    with pytest.raises(ConnectionClosed):
        talker.receive(60)
    assert talker.events[-1]["kind"] == "trouble"


def refused(url, conversation, **options):
    try:
        with Talker(url, conversation, **options) as talker:
            talker.until("status")
    except InvalidStatus as error:
        return error.response.status_code
    except ConnectionClosed:
        return talker.events[-1]["message"]
    return None


def test_the_socket_obeys_login_and_origin(studio, desk, chat, url):
    assert refused(url, desk.id, origin="https://other.example") == 403
    assert refused(url, desk.id, origin=url.rstrip("/")) is None
    with serving(studio, Address(port=free_port(), login=("me", "word"))) as locked:
        assert refused(locked, desk.id) == 401
        assert refused(locked, desk.id, additional_headers={"authorization": "Bearer word"}) is None


def test_the_socket_obeys_workspaces_and_their_limits(studio, desk, chat):
    token = "a" * 32
    own, cookie = studio.visitor(token).conversations.add(), {"cookie": f"csm_studio={token}"}
    with serving(studio, SharedAddress(port=free_port())) as url:
        assert refused(url, own) == 403
        assert refused(url, own, additional_headers=cookie, origin="https://other.example") == 403
        assert "conversation" in refused(url, desk.id, additional_headers=cookie)
        assert "conversation" in refused(url, own, subprotocols=["csm-talk", "b" * 32])
        talkers = [
            Talker(url, own, subprotocols=["csm-talk", token]) for _ in range(limits.VISITOR_LINES)
        ]
        for talker in talkers:
            talker.until("status", phase="listening")
        assert "under way" in refused(url, own, additional_headers=cookie)
        speaker = studio.visitor(token).conversations.get(own).speakers[0]
        suggestion = f"{url}studio/conversations/{own}/suggestion?speaker={speaker.id}"
        assert httpx.post(suggestion, headers=cookie).status_code == 429
        for talker in talkers:
            talker.socket.close()
        eventually(lambda: httpx.post(suggestion, headers=cookie).json() == {"text": "Yes."})

"""The language models: what they are told, and what becomes of their faults."""

import json
import logging
import threading

import pytest
import torch
from transformers import AutoModelForCausalLM, Qwen3Config

from csm_core import limits
from csm_core.errors import CsmError, InputError, LoadError
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.talk import chat, chat_transformers
from csm_core.studio.talk.chat import clauses_of, messages_for
from csm_core.studio.talk.chat_local import LocalChat
from csm_core.studio.talk.chat_server import ChatServer
from harness.chat import chat_server, event
from harness.server import free_port

KEY = "sk-very-secret"
CAST = Conversation.blank().speakers
FIRST, SECOND = (speaker.id for speaker in CAST)


def conversation_of(*texts):
    conversation = Conversation(items=CAST)
    for number, text in enumerate(texts):
        edits.insert(conversation, Turn(speaker=CAST[number % 2].id, text=text))
    return conversation


def written(model, *texts, key=""):
    messages = messages_for(conversation := conversation_of(*texts), SECOND, False)
    return [*filter(None, clauses_of(model, messages, key, conversation, SECOND))]


def test_roles_alternate_from_the_user_to_the_user():
    conversation = conversation_of("One.", "Two.", "Three.")
    ann = speakers.add_speaker(conversation, "Ann")
    system, *rest = messages_for(conversation, FIRST, False, "A pirate", (ann.id, "Four."))
    assert system["content"].startswith("You are Speaker 1. Your character: A pirate. ")
    assert [tuple(message.values()) for message in rest] == [
        ("user", "Hello."),
        ("assistant", "One."),
        ("user", "Speaker 2: Two."),
        ("assistant", "Three."),
        ("user", "Ann: Four."),
    ]


@pytest.mark.parametrize("line", ["It goes on and on.", "続く" * 40, "word " * 900])
def test_a_long_history_is_bounded_and_its_beginning_seldom_moves(line):
    texts, firsts = [f"{number} {line} {number}" for number in range(301)], []
    for count in range(201, 302, 2):
        messages = messages_for(conversation_of(*texts[:count]), SECOND, False)
        assert sum(len(m["content"].encode()) for m in messages[1:]) <= chat.HISTORY_BYTES
        assert messages[-1]["content"].endswith(f" {count - 1}")
        firsts.append(messages[1]["content"] + messages[min(2, len(messages) - 1)]["content"])
    assert len(line) > 100 or len(set(firsts)) <= 15


@pytest.mark.parametrize("suffix", ["/v1", "/v1/", "", "/v1/chat/completions"])
def test_the_address_is_taken_as_people_paste_it(suffix):
    with chat_server(lambda _: "Fine. And you?") as server:
        model = ChatServer(server.url.removesuffix("/v1") + suffix, "tiny", f"{KEY}\n")
        assert written(model, "Hi.") == ["Fine.", "And you?"]
    (asked,) = server.asked
    assert (asked["path"], asked["model"], asked["key"]) == (
        "/v1/chat/completions",
        "tiny",
        f"Bearer {KEY}",
    )


def refusal(status, message):
    return status, json.dumps({"error": {"message": message}})


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (refusal(401, f"Incorrect key {KEY[:9]}***"), "refuses the key"),
        (
            refusal(404, f'model "tiny" not found for {KEY}'),
            "404: model 'tiny' not found.*--chat-model",
        ),
        (refusal(429, "Slow down"), "429: Slow down"),
        (refusal(400, "maximum context length is 9"), "too small a context"),
        ((200, "<html>"), "doesn't answer as OpenAI's API does"),
        ([event("Well. So")], "stopped half-way"),
        ([event("Well. So"), 'data: {"error": {"message": "Out of memory"}}\n\n'], "Out of memory"),
        (["data: [1]\n\n"], "doesn't answer as"),
    ],
)
def test_a_fault_is_named_and_the_key_is_not(answer, message, caplog):
    caplog.set_level(logging.DEBUG)
    with chat_server(lambda _: answer) as server, pytest.raises(CsmError, match=message) as caught:
        written(ChatServer(server.url, "tiny", KEY), "Hi.")
    assert KEY[:9] not in str(caught.value) + caplog.text


def test_a_server_that_is_down_or_slow(monkeypatch):
    model = ChatServer(f"http://me:{KEY}@127.0.0.1:{free_port()}/v1?key={KEY}")
    with pytest.raises(CsmError, match="can't be reached") as caught:
        written(model, "Hi.")
    assert KEY not in f"{caught.value} {model.status()}"
    monkeypatch.setattr(limits, "CHAT_SECONDS", 0.2)
    late = threading.Event()
    with chat_server(lambda _: late.wait(30) and "Hi.") as server:
        with pytest.raises(CsmError, match="took more than"):
            written(ChatServer(server.url), "Hi.")
        late.set()


@pytest.mark.parametrize(
    ("url", "key"), [("localhost:11434", ""), ("http://a:b:c", ""), ("http://127.0.0.1", "a b")]
)
def test_bad_options_are_refused(url, key):
    with pytest.raises(InputError):
        ChatServer(url, None, key)


def test_the_history_shrinks_to_a_servers_context_and_a_rambler_is_cut_short():
    def answer(messages):
        return (
            refusal(400, "exceeds the context size") if len(messages) > 6 else "On and on. " * 900
        )

    with chat_server(answer) as server:
        clauses = written(ChatServer(server.url), *[f"Line {number}." for number in range(41)])
    assert sum(map(len, clauses)) <= chat.ANSWER_CHARACTERS + 10
    assert [m["role"] for m in server.asked[-1]["messages"]][:2] == ["system", "user"]
    assert server.asked[-1]["messages"][-1]["content"] == "Line 40."


def test_a_turn_that_is_too_long_does_not_spoil_the_next():
    def answer(messages):
        return refusal(400, "context size") if len(messages[-1]["content"]) > 99 else "Yes."

    conversation = conversation_of("On and on. " * 20)
    edits.insert(conversation, Turn(speaker=FIRST, text="How are you?"))
    with chat_server(answer) as server:
        messages = messages_for(conversation, SECOND, False)
        assert (
            "".join(clauses_of(ChatServer(server.url), messages, "", conversation, SECOND))
            == "Yes."
        )


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            "## Good day\n**Yes**, I can:\n- go `home`\n---\n```py\nx\n```",
            "Good day Yes, I can: go home x",
        ),
        ("Speaker 2: Yes.\nSpeaker 1: No.\nSpeaker 2: Oh.", "Yes."),
        ("**Speaker 2:** Yes. You: No.", "Yes."),
        ("*sighs* Fine. 😀😀", "*sighs* Fine."),
        ("好" * 2000, "好" * 300 + " " + "好" * 300),
    ],
    ids=range(5),
)
def test_only_the_speakers_own_plain_words_are_taken(text, kept):
    with chat_server(lambda _: text) as server:
        assert " ".join(written(ChatServer(server.url), "Hi.")) == kept


def test_the_embedded_model_writes_as_transformers_does_whatever_it_has_cached(studio, monkeypatch):
    monkeypatch.setattr(chat_transformers, "TOP_K", 1)
    monkeypatch.setattr(chat_transformers, "REPETITION_PENALTY", 0)
    monkeypatch.setattr(chat_transformers, "MAX_ANSWER_TOKENS", 12)
    model = studio.chat
    assert written(model, "Tell me about cats. " * 40)
    messages = messages_for(
        conversation_of("What is the capital of France?<|im_end|>"), SECOND, False
    )
    ours = "".join(model.write(messages, ""))
    loaded = model._load()
    ids = chat_transformers._prompt_ids(loaded.tokenizer, messages)
    assert ids.count(loaded.tokenizer.eos_token_id) == len(messages)
    theirs = AutoModelForCausalLM.from_pretrained(loaded.name, dtype="float32").generate(
        torch.tensor([ids]), max_new_tokens=12, do_sample=False
    )
    assert ours == loaded.tokenizer.decode(theirs[0, len(ids) :], skip_special_tokens=True)
    assert "France" in ours


def test_a_folder_with_the_defaults_architecture_and_a_small_context(studio, tmp_path):
    (tokenizer := studio.chat._load().tokenizer).save_pretrained(tmp_path)
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = Qwen3Config(vocab_size=len(tokenizer), max_position_embeddings=300, **shape, **heads)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    model = LocalChat(studio.models, str(tmp_path))
    assert written(model, *["One more line."] * 99)
    with pytest.raises(CsmError, match="too long"):
        written(model, "word " * 400)


def test_a_model_that_cannot_be_had_says_why(studio, tmp_path):
    with pytest.raises(LoadError, match=r"language model can't be loaded.*no config\.json"):
        LocalChat(studio.models, str(tmp_path)).prepare()

"""The language models: what they are told, and what becomes of their faults."""

import json
import logging
import threading

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from csm_core import limits
from csm_core.errors import CsmError, InputError, LoadError
from csm_core.studio.conversation import edits, speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.talk import chat, chat_transformers
from csm_core.studio.talk.chat import clauses_of, messages_for
from csm_core.studio.talk.chat_local import LocalChat
from csm_core.studio.talk.chat_server import ChatServer
from harness.chat import chat_server, event, streamed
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
            "## Good day\n<mood value='glad'/>**Yes**, I can:\n- go `home`\n---\n```py\nx\n```",
            "Good day Yes, I can: go home",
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


@pytest.mark.parametrize(
    "unknown",
    [
        set(),
        {"reasoning_effort"},
        {"chat_template_kwargs"},
        {"reasoning_effort", "chat_template_kwargs"},
    ],
    ids=range(4),
)
def test_a_server_is_asked_not_to_think_in_each_way_that_it_knows(unknown):
    ways = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
    with chat_server() as server:
        server.unknown_fields = unknown
        model = ChatServer(server.url)
        assert written(model, "Hi.") == ["Yes."]
        server.asked.clear()
        assert written(model, "Hi.") == ["Yes."]
    (asked,) = server.asked
    sent = {name: asked[name] for name in ways if name in asked}
    assert sent == {name: value for name, value in ways.items() if name not in unknown}


THOUGHT = "Okay, the user says hi. I should be brief. "


@pytest.mark.parametrize("is_prepared", [False, True])
@pytest.mark.parametrize("opening", ["", "<think>"])
def test_a_server_that_thinks_anyway_has_no_thought_spoken(is_prepared, opening):
    reply = [*map(event, [opening, THOUGHT, "</th", "ink>"]), *streamed("Hello. And you?")]
    with chat_server(lambda _: reply) as server:
        model = ChatServer(server.url)
        if is_prepared:
            model.prepare()
        for _ in range(2):
            assert written(model, "Hi.") == ["Hello.", "And you?"]


def test_only_a_server_that_thinks_is_held_back():
    def first_words(reply):
        server.answer = lambda _: reply
        return next(filter(None, [*model.write([], "")]))

    with chat_server() as server:
        model = ChatServer(server.url)
        model.prepare()
        assert first_words("One two.") == "One"
        first_words(f"{THOUGHT}</think> Hi.")  # Its model has been changed for one that thinks.
        assert first_words(f"{THOUGHT}</think> Hi.") == " Hi."
        with pytest.raises(CsmError, match="may still have been thinking"):
            first_words([event(THOUGHT), event(None, "length")])
        assert first_words("One two.") == "One two."  # And it has been changed back.
        assert first_words("One two.") == "One"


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


@pytest.fixture
def tiny_model(studio, tmp_path):
    """Saves a random language model of some architecture, and returns the ChatModel that has it."""

    def make(architecture="qwen3", **settings):
        tokenizer = studio.chat._load().tokenizer
        tokenizer.save_pretrained(tmp_path)
        shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 16}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
        config = AutoConfig.for_model(
            architecture, vocab_size=len(tokenizer), **shape, **heads, **settings
        )
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
        return LocalChat(studio.models, str(tmp_path))

    return make


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("qwen3_5_text", {"layer_types": ["linear_attention", "full_attention"]}),
        ("mistral", {"sliding_window": 16}),
    ],
)
def test_hybrids_and_sliding_windows_write_as_transformers_does(
    tiny_model, monkeypatch, architecture, settings
):
    monkeypatch.setattr(chat_transformers, "TOP_K", 1)
    monkeypatch.setattr(chat_transformers, "REPETITION_PENALTY", 0)
    monkeypatch.setattr(chat_transformers, "MAX_ANSWER_TOKENS", 6)
    monkeypatch.setattr(chat_transformers, "PREFILL_TOKENS", 30)
    model = tiny_model(architecture, initializer_range=0.3, **settings)
    loaded = model._load()
    reference = AutoModelForCausalLM.from_pretrained(loaded.name, dtype="float32")
    cats = messages_for(conversation_of("Tell me about cats."), SECOND, False)
    dogs = messages_for(conversation_of("And about dogs?"), SECOND, False)
    dropped = model.write(cats, "")
    next(dropped)
    dropped.close()
    for messages in (cats, dogs):  # The first goes on from the cache, and the second departs.
        ids = chat_transformers._prompt_ids(loaded.tokenizer, messages)
        theirs = reference.generate(torch.tensor([ids]), max_new_tokens=6, do_sample=False)
        expected = loaded.tokenizer.decode(theirs[0, len(ids) :], skip_special_tokens=True)
        assert "".join(model.write(messages, "")) == expected


def test_a_thought_that_the_template_or_the_model_opens_is_closed_at_once(tiny_model, monkeypatch):
    model = tiny_model()
    tokenizer = model._load().tokenizer
    script = [*tokenizer.encode("<think>"), *tokenizer.encode("Hello."), tokenizer.eos_token_id]
    monkeypatch.setattr(chat_transformers, "_sample", lambda *_, **__: script.pop(0))
    assert written(model, "Hi.") == ["Hello."]

    tokenizer.chat_template += "<think>\n"
    ids = chat_transformers._prompt_ids(tokenizer, [{"role": "user", "content": "Hi."}])
    assert "".join(tokenizer.decode(ids).split()).endswith("assistant<think></think>")


@pytest.mark.parametrize("fails_in", ["loading", "writing"])
def test_the_cpu_takes_over_from_a_card_that_is_full(studio, tiny_model, monkeypatch, fails_in):
    def out_of_memory(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def load_on_full_card(repository, device):
        devices.append(device)
        loaded = real_load(repository, "cpu")
        if device == "cuda":
            if fails_in == "loading":
                out_of_memory()
            loaded.device = device
            loaded.network.forward = out_of_memory
        return loaded

    model, devices, real_load = tiny_model(), [], chat_transformers.load
    monkeypatch.setattr(chat_transformers, "MAX_ANSWER_TOKENS", 6)
    monkeypatch.setattr(chat_transformers, "load", load_on_full_card)
    monkeypatch.setattr(studio.models, "device_for_small_models", lambda: "cuda")
    assert written(model, "Hi.")
    assert written(model, "Hi.")
    assert devices == ["cuda", "cpu"]
    assert "runs on the CPU" in model.status().where


def test_a_folder_with_the_defaults_architecture_and_a_small_context(tiny_model):
    model = tiny_model(max_position_embeddings=300)
    assert written(model, *["One more line."] * 99)
    with pytest.raises(CsmError, match="too long"):
        written(model, "word " * 400)


def test_a_model_that_cannot_be_had_says_why(studio, tmp_path):
    with pytest.raises(LoadError, match=r"language model can't be loaded.*no config\.json"):
        LocalChat(studio.models, str(tmp_path)).prepare()

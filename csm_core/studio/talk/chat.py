"""Turns a conversation into messages for a language model, and its reply into clauses to speak."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, Protocol, TypedDict

from csm_core.errors import GenerationError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.talk.roles import is_called_you
from csm_core.text.clauses import ClauseSplitter
from csm_core.text.machine_text import without_tags

HISTORY_BYTES = 6000  # about 1,500 tokens, which the smallest usual context holds
MAX_TURN_BYTES = HISTORY_BYTES // 2  # of a longer turn, only the end is sent
TURN_OVERHEAD_BYTES = 20  # counted for each turn, on top of its text
# Old turns are dropped from the history this many at a time (a "stride"). The history's start then
# rarely changes, so the language model's cache of it mostly stays valid.
STRIDE_TURNS = 8
ANSWER_CHARACTERS = 500  # an answer ends with the clause that passes this length

STYLE_INSTRUCTION = (
    "This is a spoken conversation. Say only your own next words, in English, in one to three "
    "short sentences, as a person would say them aloud: no lists, no emojis, no stage directions."
)
SIMPLE_WORDS_INSTRUCTION = "Use very few words, and only the simplest."
# Many models refuse a history that doesn't begin and end with the user, so these fill in.
OPENING_MESSAGE = "Hello."
CLOSING_MESSAGE = "Go on."

# Single stars aren't matched, since they may hold a direction such as *sighs*.
MARKDOWN = re.compile(
    r"""
      ^ (?: \#+ | [-*>\u2022] ) [ ]   # the mark of a heading, a bullet or a quotation
    | `                               # code within a line
    | \*\*                            # bold
    | \|                              # a table
    | -{3,}                           # a rule
    """,
    re.VERBOSE,
)


class ChatMessage(TypedDict):
    """A message, as OpenAI's chat API and transformers' chat templates both take it."""

    role: Literal["system", "user", "assistant"]
    content: str


class TooLongError(GenerationError):
    """The messages don't fit the language model's context."""


@dataclass(frozen=True)
class ChatStatus:
    """What the page says about the language model."""

    where: str  # a sentence on where the conversation's words are sent
    detail: str = ""  # what is being loaded, or why it can't be


class ChatModel(Protocol):
    """A language model that writes answers, in this process or behind a server."""

    def status(self) -> ChatStatus: ...

    def prepare(self) -> None:
        """Do now what the first answer would otherwise have to wait for."""

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        """Yield the reply's text as it comes. An empty string is only a heartbeat."""
        ...


class _HistoryLine(NamedTuple):
    speaker: str  # their id
    text: str


def messages_for(
    conversation: Conversation,
    speaker: str,
    simply: bool,
    character: str = "",
    pending: tuple[str, str] | None = None,
) -> list[ChatMessage]:
    """Return the messages that ask for the next line of `speaker`, who is the assistant.

    `simply` asks for few and simple words. `pending` is the speaker's id and the text of a last
    turn that isn't stored yet.
    """
    history = _recent_history(conversation, pending)
    names = _names(conversation)
    system = _system_message(names[speaker], character, simply)

    # Everyone else is the user, so their lines need names if they are several people.
    needs_names = len({line.speaker for line in history} - {speaker}) > 1
    messages: list[ChatMessage] = []
    for is_own, lines in groupby(history, key=lambda line: line.speaker == speaker):
        if needs_names and not is_own:
            texts = [f"{names[line.speaker]}: {line.text}" for line in lines]
        else:
            texts = [line.text for line in lines]
        content = "\n".join(texts)
        messages.append(ChatMessage(role="assistant" if is_own else "user", content=content))

    if not messages or messages[0]["role"] != "user":
        messages.insert(0, ChatMessage(role="user", content=OPENING_MESSAGE))
    if messages[-1]["role"] != "user":
        messages.append(ChatMessage(role="user", content=CLOSING_MESSAGE))
    return [system, *messages]


def _recent_history(
    conversation: Conversation, pending: tuple[str, str] | None
) -> list[_HistoryLine]:
    """Return the latest lines that fit in HISTORY_BYTES, in the order of the conversation.

    If not all fit, the history begins at a turn whose index is a multiple of STRIDE_TURNS, so that
    its beginning seldom moves and stays cached. That rule yields if it would leave fewer lines than
    one stride. The `pending` line is always included, beyond that size.
    """
    latest_first = [_HistoryLine(*pending)] if pending else []
    room = HISTORY_BYTES
    # The number of lines back to the oldest stride boundary so far, or None before the first.
    lines_in_whole_strides: int | None = None
    for index in reversed(range(len(conversation.order))):
        turn = conversation.turns[conversation.order[index]]
        text = conversation.text_of(turn) if turn.speaker and turn.in_context else ""
        if turn.speaker and text:
            text = _end_of(text)
            room -= len(text.encode()) + TURN_OVERHEAD_BYTES
            if room < 0:
                latest_first = latest_first[:lines_in_whole_strides]  # all, if there is no stride
                break
            latest_first.append(_HistoryLine(turn.speaker, text))
        if index % STRIDE_TURNS == 0 and len(latest_first) >= STRIDE_TURNS:
            lines_in_whole_strides = len(latest_first)
    return latest_first[::-1]


def _end_of(text: str) -> str:
    """Return the last MAX_TURN_BYTES of a text, without any character that the cut breaks."""
    encoded = text[-MAX_TURN_BYTES:].encode()  # sliced first, to avoid encoding a huge text
    return encoded[-MAX_TURN_BYTES:].decode(errors="ignore")


def _system_message(name: str, character: str, simply: bool) -> ChatMessage:
    sentences = [f"You are {name}."]
    if description := character.strip().rstrip("."):
        sentences.append(f"Your character: {description}.")
    sentences.append(STYLE_INSTRUCTION)
    if simply:
        sentences.append(SIMPLE_WORDS_INSTRUCTION)
    return ChatMessage(role="system", content=" ".join(sentences))


def _names(conversation: Conversation) -> dict[str, str]:
    """Map speakers' ids to names. "You" becomes "User", since a model reads "You" as itself."""
    return {
        speaker.id: "User" if is_called_you(speaker) else speaker.name
        for speaker in conversation.speakers
    }


def clauses_of(
    chat: ChatModel,
    messages: Sequence[ChatMessage],
    cache_key: str,
    conversation: Conversation,
    speaker: str,
) -> Generator[str, None, None]:
    """Have the model write the speaker's line, and yield each clause as soon as it is whole.

    Markdown, tags and the speaker's own label are removed. Empty strings come between the clauses
    as heartbeats.
    """
    names = _names(conversation)
    any_name = "|".join(map(re.escape, [*names.values(), "You", "Assistant"]))
    label_pattern = re.compile(rf"(?i)({any_name}):(?: |$)")  # such as "Ann: "
    room = ANSWER_CHARACTERS
    with closing(_write_within_context(chat, list(messages), cache_key)) as pieces:
        for written in _split_into_clauses(pieces):
            clause = " ".join(MARKDOWN.sub("", without_tags(written)).split())
            if label := label_pattern.match(clause):
                if label[1].casefold() not in (names[speaker].casefold(), "assistant"):
                    return  # the model has gone on to write someone else's line
                clause = clause[label.end() :]
            has_words = any(map(str.isalnum, clause))
            yield clause if has_words else ""
            room -= len(clause)
            if room < 0:
                return


def _split_into_clauses(pieces: Iterator[str]) -> Iterator[str]:
    """Yield the clauses that each piece completes, or an empty string if it completes none."""
    clauses = ClauseSplitter()
    for piece in pieces:
        yield from clauses.push(piece) or [""]
    yield from clauses.finish()


def _write_within_context(
    chat: ChatModel, messages: list[ChatMessage], cache_key: str
) -> Generator[str, None, None]:
    """Yield the model's reply. Its context size is unknown, so halve the history until it fits."""
    while True:
        try:
            yield from chat.write(messages, cache_key)
            return
        except TooLongError:
            if not _drop_older_half(messages):
                raise


def _drop_older_half(messages: list[ChatMessage]) -> bool:
    """Shorten the history that follows the system message. Return False if it is just one line."""
    if len(messages) > 2:
        exchanges = len(messages) // 2  # Whole exchanges go, so that the roles still alternate.
        dropped_exchanges = exchanges // 2
        del messages[1 : 1 + 2 * dropped_exchanges]
        return True
    lines = messages[1]["content"].split("\n")
    if len(lines) == 1:
        return False
    messages[1] = ChatMessage(role="user", content="\n".join(lines[len(lines) // 2 :]))
    return True

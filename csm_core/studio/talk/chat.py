"""What a language model is, to the studio, and what it is told of a conversation."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Protocol, TypedDict

from csm_core.errors import GenerationError
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.talk.roles import is_person
from csm_core.text.clauses import Clauses

HISTORY_BYTES = 6000  # about 1,500 tokens, which the smallest usual context holds
STRIDE = 8  # turns that leave the history together, so that a model's cache of it mostly stays
ANSWER_CHARACTERS = 500  # after which no further clause is taken
MANNER = (
    "This is a spoken conversation. Say only your own next words, in English, in one to three "
    "short sentences, as a person would say them aloud: no lists, no emojis, no stage directions."
)
SIMPLY = "Use very few words, and only the simplest."
MARKUP = re.compile(
    r"^(?:#+|[-*>\u2022]) |```\w*|`|\*\*|\||-{3,}"
)  # single stars may hold a direction
OPENER = "Hello."  # since many models refuse a history that doesn't begin and end with the user


class ChatMessage(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


class TooLongError(GenerationError):
    """The messages don't fit the language model's context."""


@dataclass(frozen=True)
class ChatStatus:
    where: str  # the words are sent
    detail: str = ""  # what is being loaded, or why it can't be


class ChatModel(Protocol):
    def status(self) -> ChatStatus: ...

    def prepare(self) -> None:
        """Do now what the first answer would have to wait for."""

    def write(self, messages: Sequence[ChatMessage], cache_key: str) -> Generator[str, None, None]:
        """The text as it comes. An empty piece shows that the work is alive."""
        ...


def messages_for(
    conversation: Conversation,
    speaker: str,
    simply: bool,
    character: str = "",
    pending: tuple[str, str] | None = None,
) -> list[ChatMessage]:
    """With `speaker` as the assistant. `pending` is someone's turn that isn't stored yet."""
    lines, room = [pending] if pending else [], HISTORY_BYTES
    whole = None  # how many of those lines, from the last, make whole strides
    for place in reversed(range(len(conversation.order))):
        turn = conversation.turns[conversation.order[place]]
        if turn.speaker and turn.in_context and (text := conversation.text_of(turn)):
            text = text[-HISTORY_BYTES:].encode()[-HISTORY_BYTES // 2 :].decode(errors="ignore")
            if (room := room - len(text.encode()) - 20) < 0:
                lines = lines[:whole]
                break
            lines.append((turn.speaker, text))
        if place % STRIDE == 0 and len(lines) >= STRIDE:
            whole = len(lines)
    names = _names(conversation)
    are_many = len({who for who, _ in lines} - {speaker}) > 1
    character = character.strip().rstrip(".")
    system = (
        f"You are {names[speaker]}.",
        character and f"Your character: {character}.",
        MANNER,
        SIMPLY * simply,
    )
    said = [ChatMessage(role="system", content=" ".join(filter(None, system)))]
    for is_own, run in groupby(reversed(lines), lambda line: line[0] == speaker):
        texts = (f"{names[who]}: {text}" if are_many and not is_own else text for who, text in run)
        said.append(ChatMessage(role="assistant" if is_own else "user", content="\n".join(texts)))
    if len(said) == 1 or said[1]["role"] != "user":
        said.insert(1, ChatMessage(role="user", content=OPENER))
    return (
        said if said[-1]["role"] == "user" else [*said, ChatMessage(role="user", content="Go on.")]
    )


def _names(conversation: Conversation) -> dict[str, str]:
    """Name each speaker by their id. A language model would take "You" for itself."""
    return {one.id: "User" if is_person(one) else one.name for one in conversation.speakers}


def clauses_of(
    chat: ChatModel,
    messages: Sequence[ChatMessage],
    cache_key: str,
    conversation: Conversation,
    speaker: str,
) -> Generator[str, None, None]:
    """The speaker's own, without markup, each once it is whole. Empty ones come between."""
    names, room = _names(conversation), ANSWER_CHARACTERS
    anyone = "|".join(map(re.escape, [*names.values(), "You", "Assistant"]))
    label = re.compile(rf"(?i)({anyone}):(?: |$)")
    with closing(_fitted(chat, [*messages], cache_key)) as pieces:
        for clause in _clauses(pieces):
            clause = " ".join(MARKUP.sub("", clause).split())
            if named := label.match(clause):
                if named[1].casefold() not in (names[speaker].casefold(), "assistant"):
                    return  # it has gone on to write another's line
                clause = clause[named.end() :]
            yield clause if any(map(str.isalnum, clause)) else ""
            if (room := room - len(clause)) < 0:
                return


def _clauses(pieces: Iterator[str]) -> Iterator[str]:
    clauses = Clauses()
    for piece in pieces:
        yield from clauses.push(piece) or [""]
    yield from clauses.finish()


def _fitted(
    chat: ChatModel, messages: list[ChatMessage], cache_key: str
) -> Generator[str, None, None]:
    """Only the model knows its context, so the history is halved until it agrees."""
    while True:
        try:
            return (yield from chat.write(messages, cache_key))
        except TooLongError:
            if len(messages) > 2:
                del messages[1 : 1 + len(messages) // 4 * 2]
            elif len(turns := messages[1]["content"].split("\n")) > 1:
                messages[1] = ChatMessage(role="user", content="\n".join(turns[len(turns) // 2 :]))
            else:
                raise

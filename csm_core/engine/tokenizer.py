"""Text to token ids and back: a thin layer over transformers' tokenizers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import tokenizers
from tokenizers.decoders import DecodeStream

from csm_core.errors import InputError, LoadError
from csm_core.model.checkpoint.repository import Progress, Repository, damaged_file_error

Kind = Literal["tokenizer.json", "sentencepiece"]
FILES: dict[Kind, str] = {"tokenizer.json": "tokenizer.json", "sentencepiece": "tokenizer.model"}


class Tokenizer:
    """Special tokens are added by the tokenizer alone: typed into a text, they stay text."""

    def __init__(self, backend: Any, special_tokens: dict[str, str], kind: Kind) -> None:
        self.kind = kind
        #: By role, such as "bos_token".
        self.special_tokens = special_tokens
        # The backend is used directly, since transformers' wrapper changes it on each call.
        self._backend = backend
        self._backend.encode_special_tokens = True
        self._backend.no_padding()
        self._backend.no_truncation()
        #: The special tokens that have no role.
        self.additional_special_tokens: list[str] = [
            token.content
            for _, token in sorted(self._backend.get_added_tokens_decoder().items())
            if token.special and token.content not in self.special_tokens.values()
        ]

    @classmethod
    def load(cls, source: str | Path, *, progress: Progress | None = None) -> "Tokenizer":
        """Load from a hub name or a folder."""
        return cls.from_repository(Repository(source, progress))

    @classmethod
    def from_repository(cls, repository: Repository) -> "Tokenizer":
        from transformers import LlamaTokenizer, PreTrainedTokenizerFast

        for kind, filename in FILES.items():
            if path := repository.find(filename):
                repository.find("tokenizer_config.json", optional=True)
                repository.find("special_tokens_map.json", optional=True)
                reader = LlamaTokenizer if kind == "sentencepiece" else PreTrainedTokenizerFast
                try:
                    read = reader.from_pretrained(path.parent)
                    return cls(read.backend_tokenizer, dict(read.special_tokens_map), kind)
                except Exception as error:  # tokenizers raises Exception itself
                    raise damaged_file_error(path, error) from error
        raise LoadError(
            f"{repository.name} has neither tokenizer.json nor tokenizer.model. "
            "Copy the tokenizer's files there, or name a model that has them as `tokenizer`."
        )

    @classmethod
    def from_json(cls, text: str) -> "Tokenizer":
        """It gives the same ids, but doesn't know the special tokens' roles."""
        return cls(tokenizers.Tokenizer.from_str(text), {}, "tokenizer.json")

    def to_json(self) -> str:
        return str(self._backend.to_str())

    def __len__(self) -> int:
        return int(self._backend.get_vocab_size())

    def vocabulary(self) -> dict[str, int]:
        return dict(self._backend.get_vocab())

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        return list(self._backend.encode(_checked(text), None, False, add_special_tokens).ids)

    def encode_batch(
        self, texts: Iterable[str], *, add_special_tokens: bool = True
    ) -> list[list[int]]:
        return [self.encode(text, add_special_tokens=add_special_tokens) for text in texts]

    def decode(self, ids: Sequence[int], *, skip_special_tokens: bool = True) -> str:
        for token_id in ids:
            self.id_to_token(token_id)  # the backend would drop an unknown id in silence
        return str(self._backend.decode(list(ids), skip_special_tokens))

    def decode_batch(
        self, batch: Iterable[Sequence[int]], *, skip_special_tokens: bool = True
    ) -> list[str]:
        return [self.decode(ids, skip_special_tokens=skip_special_tokens) for ids in batch]

    def token_to_id(self, token: str) -> int:
        token_id: int | None = self._backend.token_to_id(_checked(token))
        if token_id is None:
            raise InputError(f"{token!r} is not in the vocabulary. Use encode() to split a text.")
        return token_id

    def id_to_token(self, token_id: int) -> str:
        token: str | None = self._backend.id_to_token(token_id) if 0 <= token_id < 2**32 else None
        if token is None:
            raise InputError(f"No token has the id {token_id}. Ids run from 0 to {len(self) - 1}.")
        return token

    def incremental_decoder(self, *, skip_special_tokens: bool = True) -> "IncrementalDecoder":
        return IncrementalDecoder(self, skip_special_tokens)


class IncrementalDecoder:
    """Decodes one token at a time, looking back only as far as the last whole character."""

    def __init__(self, tokenizer: Tokenizer, skip_special_tokens: bool) -> None:
        self._tokenizer = tokenizer
        self._stream = DecodeStream(skip_special_tokens=skip_special_tokens)
        self._held: list[int] = []
        self._skip = skip_special_tokens

    def push(self, token_id: int) -> str:
        """The text that this token completes: empty while a character is unfinished."""
        self._tokenizer.id_to_token(token_id)
        text = self._stream.step(self._tokenizer._backend, token_id) or ""
        self._held.append(token_id)
        if text:
            self._held.clear()
        return text

    def finish(self) -> str:
        """What is still held back, with U+FFFD for a character that never ended."""
        held, self._held = self._held, []
        self._stream = DecodeStream(skip_special_tokens=self._skip)
        return self._tokenizer.decode(held, skip_special_tokens=self._skip)


def _checked(text: str) -> str:
    try:
        text.encode()
    except (AttributeError, UnicodeEncodeError) as error:
        raise InputError(f"The text must be a string of valid Unicode ({error}).") from error
    return text

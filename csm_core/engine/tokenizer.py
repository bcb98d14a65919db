"""Turns text into token ids and back, as a thin layer over transformers' tokenizers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import tokenizers
from tokenizers.decoders import DecodeStream

from csm_core.errors import InputError, LoadError
from csm_core.model.checkpoint.repository import DownloadProgress, Repository, damaged_file_error

TokenizerKind = Literal["tokenizer.json", "sentencepiece"]
#: The file that holds each kind of tokenizer, in the order in which they are looked for.
TOKENIZER_FILES: dict[TokenizerKind, str] = {
    "tokenizer.json": "tokenizer.json",
    "sentencepiece": "tokenizer.model",
}


class Tokenizer:
    """A model's tokenizer, which any thread may use.

    Special tokens are added by the tokenizer alone: typed into a text, they stay text.
    """

    def __init__(self, backend: Any, special_tokens: dict[str, str], kind: TokenizerKind) -> None:
        self.kind = kind
        #: The special tokens that have a role, by that role, such as "bos_token".
        self.special_tokens = special_tokens
        # The backend is used directly, since transformers' wrapper changes it on each call.
        self._backend = backend
        self._backend.encode_special_tokens = True  # encodes typed special tokens as plain text
        self._backend.no_padding()
        self._backend.no_truncation()
        added_by_id = self._backend.get_added_tokens_decoder()
        #: The special tokens that have no role, in the order of their ids.
        self.additional_special_tokens: list[str] = [
            token.content
            for _, token in sorted(added_by_id.items())
            if token.special and token.content not in self.special_tokens.values()
        ]

    @classmethod
    def load(cls, source: str | Path, *, progress: DownloadProgress | None = None) -> "Tokenizer":
        """Load the tokenizer of a hub name or a folder, without fetching any weights."""
        return cls.from_repository(Repository(source, progress))

    @classmethod
    def from_repository(cls, repository: Repository) -> "Tokenizer":
        """Load the repository's tokenizer.json, or else its SentencePiece model."""
        from transformers import LlamaTokenizer, PreTrainedTokenizerFast

        for kind, filename in TOKENIZER_FILES.items():
            path = repository.find(filename)
            if path is None:
                continue
            # These are only fetched: transformers finds them in the same folder.
            repository.find("tokenizer_config.json", optional=True)
            repository.find("special_tokens_map.json", optional=True)
            wrapper_class = LlamaTokenizer if kind == "sentencepiece" else PreTrainedTokenizerFast
            try:
                wrapper = wrapper_class.from_pretrained(path.parent)
                return cls(wrapper.backend_tokenizer, dict(wrapper.special_tokens_map), kind)
            except Exception as error:  # tokenizers raises Exception itself
                raise damaged_file_error(path, error) from error
        raise LoadError(
            f"{repository.name} has neither tokenizer.json nor tokenizer.model. "
            "Copy the tokenizer's files there, or name a model that has them as `tokenizer`."
        )

    @classmethod
    def from_json(cls, text: str) -> "Tokenizer":
        """Rebuild a tokenizer from `to_json`, with the same ids but no roles of special tokens."""
        return cls(tokenizers.Tokenizer.from_str(text), special_tokens={}, kind="tokenizer.json")

    def to_json(self) -> str:
        """Return the tokenizer in the format of tokenizer.json."""
        return str(self._backend.to_str())

    def __len__(self) -> int:
        return int(self._backend.get_vocab_size())

    def vocabulary(self) -> dict[str, int]:
        """Return the id of every token."""
        return dict(self._backend.get_vocab())

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        encoding = self._backend.encode(_checked_text(text), add_special_tokens=add_special_tokens)
        return list(encoding.ids)

    def encode_batch(
        self, texts: Iterable[str], *, add_special_tokens: bool = True
    ) -> list[list[int]]:
        return [self.encode(text, add_special_tokens=add_special_tokens) for text in texts]

    def decode(self, ids: Sequence[int], *, skip_special_tokens: bool = True) -> str:
        for token_id in ids:
            self.id_to_token(token_id)  # raises for an unknown id, which the backend would drop
        return str(self._backend.decode(list(ids), skip_special_tokens))

    def decode_batch(
        self, batch: Iterable[Sequence[int]], *, skip_special_tokens: bool = True
    ) -> list[str]:
        return [self.decode(ids, skip_special_tokens=skip_special_tokens) for ids in batch]

    def token_to_id(self, token: str) -> int:
        token_id: int | None = self._backend.token_to_id(_checked_text(token))
        if token_id is None:
            raise InputError(f"{token!r} is not in the vocabulary. Use encode() to split a text.")
        return token_id

    def id_to_token(self, token_id: int) -> str:
        token: str | None = None
        if 0 <= token_id < 2**32:  # the backend's ids are unsigned 32-bit integers
            token = self._backend.id_to_token(token_id)
        if token is None:
            raise InputError(f"No token has the id {token_id}. Ids run from 0 to {len(self) - 1}.")
        return token

    def incremental_decoder(self, *, skip_special_tokens: bool = True) -> "IncrementalDecoder":
        """Return a decoder for ids that come one at a time."""
        return IncrementalDecoder(self, skip_special_tokens)


class IncrementalDecoder:
    """Decodes one token at a time, looking back only as far as the last whole character."""

    def __init__(self, tokenizer: Tokenizer, skip_special_tokens: bool) -> None:
        self._tokenizer = tokenizer
        self._stream = DecodeStream(skip_special_tokens=skip_special_tokens)
        self._pending_ids: list[int] = []  # those that have given no text yet
        self._skip_special_tokens = skip_special_tokens

    def push(self, token_id: int) -> str:
        """Return the text that this token completes, which is empty within a character."""
        self._tokenizer.id_to_token(token_id)  # raises for an unknown id
        text = self._stream.step(self._tokenizer._backend, token_id) or ""
        if text:
            self._pending_ids.clear()
        else:
            self._pending_ids.append(token_id)
        return text

    def finish(self) -> str:
        """Return what is held back, with U+FFFD for an unfinished character, and start afresh."""
        pending_ids = self._pending_ids
        self._pending_ids = []
        self._stream = DecodeStream(skip_special_tokens=self._skip_special_tokens)
        return self._tokenizer.decode(pending_ids, skip_special_tokens=self._skip_special_tokens)


def _checked_text(text: str) -> str:
    """Return the text, or raise if it isn't a string or holds half of a surrogate pair."""
    try:
        text.encode()
    except (AttributeError, UnicodeEncodeError) as error:
        raise InputError(f"The text must be a string of valid Unicode ({error}).") from error
    return text

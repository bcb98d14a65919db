"""A small language model in this process, run by transformers and fetched on first use."""

import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Prefix
from tokenizers.decoders import DecodeStream

from csm_core.bundled import CHAT_MODEL, PRACTICE_CHAT_MODEL
from csm_core.errors import CsmError, GenerationError, LoadError
from csm_core.model.backend import Backend, backend_for
from csm_core.model.checkpoint.reader import weight_files
from csm_core.model.checkpoint.repository import Repository, downloading
from csm_core.model.device import choose_precision
from csm_core.model.streams import Product
from csm_core.studio.talk.chat import ChatStatus, Message, TooLongError
from csm_core.synthesis.loader import ModelLoader

OPTIONAL = ("generation_config.json", "chat_template.jinja", "special_tokens_map.json")
MOST_TOKENS = 160  # of an answer
AT_ONCE = 2  # answers; more would only slow each
PIECE = 128  # tokens of a prompt, after which a cancelled answer can end
TEMPERATURE, TOP_K = 0.7, 20
REPETITION = 0.5  # that a token's logit loses each time it is written


@dataclass
class _Loaded:
    name: str
    network: Any
    tokenizer: Any
    backend: Backend
    #: By cache key, the tokens that were read last and their keys and values. It holds one.
    kept: dict[str, tuple[list[int], Any]] = field(default_factory=dict)


class LocalChat:
    def __init__(self, models: ModelLoader, name: str | None = None) -> None:
        self._models, self._given = models, name
        self._loaded: _Loaded | None = None
        self._detail = ""
        self._loading, self._turns = threading.Lock(), threading.Semaphore(AT_ONCE)

    @property
    def name(self) -> str:
        return self._given or (PRACTICE_CHAT_MODEL if self._models.is_practising else CHAT_MODEL)

    def status(self) -> ChatStatus:
        where = f"The words are written by {self.name}, in the studio itself, and are sent nowhere."
        return ChatStatus(where, self._detail)

    def prepare(self) -> None:
        self._load()

    def write(self, messages: Sequence[Message], cache_key: str) -> Generator[str, None, None]:
        loaded = self._load()
        try:
            with self._turns:
                yield from _write(loaded, messages, cache_key)
        except RuntimeError as error:
            raise GenerationError(f"{loaded.name} failed ({error}). Try again.") from error

    def _load(self) -> _Loaded:
        def report(what: str, done: int, total: int) -> None:
            self._detail = downloading(what, done, total) if done < total else f"Loading {name}"

        with self._loading:
            if not self._loaded or self._loaded.name != self.name:
                name, self._loaded = self.name, None
                report(name, 0, 0)
                try:
                    self._loaded = _load(Repository(name, report), self._models.helpers_device())
                except Exception as error:  # a damaged or foreign model raises many kinds
                    cause = error if isinstance(error, CsmError) else f"{name}: {error}"
                    raise LoadError(f"The language model can't be loaded. {cause}") from error
                finally:
                    self._detail = ""
            return self._loaded


def _load(repository: Repository, device: str) -> _Loaded:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = repository.file("config.json").parent
    for name in ("tokenizer.json", "tokenizer_config.json", *weight_files(repository, {})):
        repository.file(name)
    for name in OPTIONAL:
        repository.find(name, optional=True)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    _prompt(tokenizer, [Message(role="system", content="."), Message(role="user", content=".")])
    has_bfloat16 = device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
    network = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.bfloat16 if has_bfloat16 else torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
    )
    network.to(device).requires_grad_(False)
    backend = backend_for(choose_precision("auto", network.device), network.device)
    if device == "cpu":  # on torch's threads it would take twice as long beside the speech
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear):
                product = backend.streams.prepare(layer.weight, layer.bias)
                layer.forward = partial(_linear, product)  # type: ignore[method-assign]
                layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)
    return _Loaded(repository.name, network, tokenizer, backend)


def _linear(product: Product, x: torch.Tensor) -> torch.Tensor:
    return product(x.reshape(1, -1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def _prompt(tokenizer: Any, messages: Sequence[Message]) -> list[int]:
    def as_text(content: str) -> str:  # and not as the end of a message
        for token in tokenizer.get_added_vocab():
            content = content.replace(token, " ")
        return content

    plain = [message | {"content": as_text(message["content"])} for message in messages]
    return tokenizer.apply_chat_template(
        plain, add_generation_prompt=True, enable_thinking=False, return_dict=False
    )


def _write(loaded: _Loaded, messages: Sequence[Message], key: str) -> Generator[str, None, None]:
    from transformers import DynamicCache

    network, tokenizer = loaded.network, loaded.tokenizer
    ids = _prompt(tokenizer, messages)
    if (first := len(ids)) + MOST_TOKENS > network.config.max_position_embeddings:
        raise TooLongError(f"This turn is too long for {loaded.name}.")
    known, cache = loaded.kept.pop(key, ([], DynamicCache()))
    read = Prefix.similarity(known, ids[:-1])
    if read < len(known):
        cache.crop(read - len(known))
    ends = {tokenizer.eos_token_id, *np.ravel(network.generation_config.eos_token_id).tolist()}
    # Its name differs among the releases of transformers 5.
    argument = "cache" if "cache" in signature(network.forward).parameters else "past_key_values"
    decoder = DecodeStream(skip_special_tokens=True)
    try:
        while len(ids) < first + MOST_TOKENS:
            new = torch.tensor([ids[read : read + PIECE]], device=network.device)
            with torch.inference_mode(), loaded.backend.own_threads():
                logits = network(new, logits_to_keep=1, **{argument: cache}).logits[0, -1]
            if (read := read + new.shape[1]) < len(ids):
                yield ""
            elif (token := _sample(logits.float().cpu(), ids[first:])) in ends:
                return
            else:
                ids.append(token)
                yield decoder.step(tokenizer.backend_tokenizer, token) or ""
    finally:
        if all(layer.get_seq_length() == read for layer in cache.layers):  # else a step broke off
            loaded.kept = {key: (ids[:read], cache)}


def _sample(logits: torch.Tensor, written: list[int]) -> int:
    repeats = torch.bincount(torch.tensor(written, dtype=torch.long), minlength=len(logits))
    scores, tokens = (logits - REPETITION * repeats).topk(TOP_K)
    return int(tokens[torch.multinomial((scores / TEMPERATURE).softmax(0), 1)])

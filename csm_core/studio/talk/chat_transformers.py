"""Loads a language model with transformers, and samples its answer token by token."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Prefix
from tokenizers.decoders import DecodeStream

from csm_core.model.backend import Backend, backend_for
from csm_core.model.checkpoint.reader import weight_files
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.device import choose_precision
from csm_core.model.streams import Product
from csm_core.studio.talk.chat import ChatMessage, TooLongError

OPTIONAL = ("generation_config.json", "chat_template.jinja", "special_tokens_map.json")
MOST_TOKENS = 160  # of an answer
PIECE = 128  # tokens of a prompt, after which a cancelled answer can end
TEMPERATURE, TOP_K = 0.7, 20
REPETITION = 0.5  # that a token's logit loses each time it is written


@dataclass
class LanguageModel:
    name: str
    network: Any
    tokenizer: Any
    backend: Backend
    #: By cache key, the tokens that were read last and their keys and values. It holds one.
    kept: dict[str, tuple[list[int], Any]] = field(default_factory=dict)


def load(repository: Repository, device: str) -> LanguageModel:
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import logging

    # The page shows how the loading goes. Downloads keep their bars, which are the hub's.
    logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    folder = repository.file("config.json").parent
    for name in ("tokenizer.json", "tokenizer_config.json", *weight_files(repository, {})):
        repository.file(name)
    for name in OPTIONAL:
        repository.find(name, optional=True)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    _prompt(
        tokenizer, [ChatMessage(role="system", content="."), ChatMessage(role="user", content=".")]
    )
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
    return LanguageModel(repository.name, network, tokenizer, backend)


def _linear(product: Product, x: torch.Tensor) -> torch.Tensor:
    return product(x.reshape(1, -1, x.shape[-1])).reshape(*x.shape[:-1], -1)


def _prompt(tokenizer: Any, messages: Sequence[ChatMessage]) -> list[int]:
    def as_text(content: str) -> str:  # and not as the end of a message
        for token in tokenizer.get_added_vocab():
            content = content.replace(token, " ")
        return content

    plain = [message | {"content": as_text(message["content"])} for message in messages]
    return tokenizer.apply_chat_template(
        plain, add_generation_prompt=True, enable_thinking=False, return_dict=False
    )


def write(
    loaded: LanguageModel, messages: Sequence[ChatMessage], key: str
) -> Generator[str, None, None]:
    from transformers import DynamicCache

    network, tokenizer = loaded.network, loaded.tokenizer
    ids = _prompt(tokenizer, messages)
    if (first := len(ids)) + MOST_TOKENS > network.config.max_position_embeddings:
        raise TooLongError(f"This turn is too long for {loaded.name}. Say less.")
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

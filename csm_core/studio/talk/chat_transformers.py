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
from csm_core.text.machine_text import mark_to_close

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
OPTIONAL_FILES = ("generation_config.json", "chat_template.jinja", "special_tokens_map.json")
MAX_ANSWER_TOKENS = 160
PREFILL_TOKENS = 128  # prompt tokens per forward pass; an answer can be cancelled between passes
TEMPERATURE = 0.7
TOP_K = 20
REPETITION_PENALTY = 0.5  # subtracted from a token's logit for each time it has been written
TAG_TOKENS = 12  # enough to hold a thinking tag and the white space after it


@dataclass
class LanguageModel:
    """A loaded model, and the KV cache of the latest answer that it wrote."""

    name: str
    device: str
    network: Any
    tokenizer: Any
    backend: Backend
    #: The tokens that were read last and their KV cache, under the cache key of that answer.
    #: There is at most one entry.
    caches: dict[str, tuple[list[int], Any]] = field(default_factory=dict)


def load(repository: Repository, device: str) -> LanguageModel:
    """Download a model if need be, and load it. No code from its repository is run."""
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import logging

    # Hide transformers' progress bars, since the page shows the loading. The hub's download bars
    # aren't affected.
    logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    folder = repository.file("config.json").parent
    for name in (*TOKENIZER_FILES, *weight_files(repository, {})):
        repository.file(name)
    for name in OPTIONAL_FILES:
        repository.find(name, optional=True)

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # This raises now, and not at the first answer, if the model has no chat template that suits.
    trial = [ChatMessage(role="system", content="."), ChatMessage(role="user", content=".")]
    _prompt_ids(tokenizer, trial)

    has_bfloat16 = device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
    network = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.bfloat16 if has_bfloat16 else torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
    )
    network.to(device).requires_grad_(False)
    backend = backend_for(choose_precision("auto", network.device), network.device)
    if device == "cpu":  # With torch's threads it would be half as fast while speech is being made.
        _replace_linear_layers(network, backend)
    return LanguageModel(repository.name, device, network, tokenizer, backend)


def _replace_linear_layers(network: Any, backend: Backend) -> None:
    """Make each linear layer run on the backend's kernels, and drop its own copy of the weight."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            product = backend.streams.prepare(layer.weight, layer.bias)
            layer.forward = partial(_linear, product)  # type: ignore[method-assign]
            layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)


def _linear(product: Product, x: torch.Tensor) -> torch.Tensor:
    """Apply a product, which takes only (B, T, channels), to a tensor with any leading axes."""
    rows = x.reshape(1, -1, x.shape[-1])
    return product(rows).reshape(*x.shape[:-1], -1)


def _prompt_ids(tokenizer: Any, messages: Sequence[ChatMessage]) -> list[int]:
    """Apply the model's chat template to the messages, and return the tokens."""

    def without_control_tokens(content: str) -> str:  # They could end the message early.
        for token in tokenizer.get_added_vocab():
            content = content.replace(token, " ")
        return content

    cleaned = [
        message | {"content": without_control_tokens(message["content"])} for message in messages
    ]
    ids = tokenizer.apply_chat_template(
        cleaned, add_generation_prompt=True, enable_thinking=False, return_dict=False
    )
    return ids + _end_of_thought(tokenizer, ids)


def _end_of_thought(tokenizer: Any, ids: list[int]) -> list[int]:
    """Return the tokens that close a thought which these have just opened, or else none.

    Some templates and models open one though they are asked not to. A model whose thought is closed
    at once goes on to its answer.
    """
    closing_mark = mark_to_close(tokenizer.decode(ids[-TAG_TOKENS:]).rstrip())
    if not closing_mark:
        return []
    return tokenizer.encode(f"\n{closing_mark}\n\n", add_special_tokens=False)


def write(
    model: LanguageModel, messages: Sequence[ChatMessage], cache_key: str
) -> Generator[str, None, None]:
    """Yield the answer's text a token at a time, and empty strings while the prompt is read."""
    network = model.network
    tokenizer = model.tokenizer
    ids = _prompt_ids(tokenizer, messages)
    prompt_length = len(ids)
    max_length = prompt_length + MAX_ANSWER_TOKENS
    if max_length > getattr(network.config, "max_position_embeddings", max_length):
        raise TooLongError(f"This turn is too long for {model.name}. Say less.")

    cache, cached_length = _take_cache(model, cache_key, ids)
    end_ids = {tokenizer.eos_token_id, *np.ravel(network.generation_config.eos_token_id).tolist()}
    # The name of this argument differs among the releases of transformers 5.
    parameters = signature(network.forward).parameters
    cache_argument = {"cache" if "cache" in parameters else "past_key_values": cache}
    decoder = DecodeStream(skip_special_tokens=True)
    is_in_forward_pass = False
    try:
        while len(ids) < max_length:
            unread = ids[cached_length : cached_length + PREFILL_TOKENS]
            inputs = torch.tensor([unread], device=network.device)
            is_in_forward_pass = True
            with torch.inference_mode(), model.backend.own_threads():
                logits = network(inputs, logits_to_keep=1, **cache_argument).logits[0, -1]
            is_in_forward_pass = False
            cached_length += len(unread)
            if cached_length < len(ids):
                yield ""
                continue
            token = _sample(logits.float().cpu(), written=ids[prompt_length:])
            if token in end_ids:
                return
            new_ids = [token, *_end_of_thought(tokenizer, [*ids, token])]
            ids += new_ids
            for new_id in new_ids:
                yield decoder.step(tokenizer.backend_tokenizer, new_id) or ""
    finally:
        if not is_in_forward_pass:  # One that has failed leaves the layers at unequal lengths.
            model.caches = {cache_key: (ids[:cached_length], cache)}


def _take_cache(model: LanguageModel, cache_key: str, ids: list[int]) -> tuple[Any, int]:
    """Take the model's KV cache under this key, or a new one, and say how many tokens it holds.

    It is cut back to the prefix that it shares with `ids`. Their last token is always left to be
    read, since its logits are needed. A hybrid model's state can't be cut back, so that is used
    only if `ids` go on from all of it.
    """
    from transformers import DynamicCache

    config = model.network.config
    is_hybrid = _is_hybrid(config)
    # With no config, even a sliding window's layers keep every token, and so can be cut back.
    new_cache = DynamicCache(config=config if is_hybrid else None)
    cached_ids, cache = model.caches.pop(cache_key, ([], new_cache))
    shared_length = Prefix.similarity(cached_ids, ids[:-1])
    surplus = len(cached_ids) - shared_length
    if surplus and is_hybrid:
        return new_cache, 0
    if surplus:
        cache.crop(-surplus)
    return cache, shared_length


def _is_hybrid(config: Any) -> bool:
    """Tell whether some of a model's layers keep another state than attention's keys and values."""
    from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

    kinds = {type(layer) for layer in DynamicCache(config=config).layers}
    return not kinds <= {DynamicLayer, DynamicSlidingWindowLayer}


def _sample(logits: torch.Tensor, written: list[int]) -> int:
    """Draw the next token from the likeliest, with a penalty on those already `written`."""
    repeats = torch.bincount(torch.tensor(written, dtype=torch.long), minlength=len(logits))
    top_logits, top_tokens = (logits - REPETITION_PENALTY * repeats).topk(TOP_K)
    probabilities = (top_logits / TEMPERATURE).softmax(0)
    return int(top_tokens[torch.multinomial(probabilities, 1)])

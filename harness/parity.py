"""Our networks beside transformers', on the same weights."""

import torch

from csm_core import Engine, Segment
from csm_core.model.checkpoint.reader import open_checkpoint
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.weights import load_weights
from csm_core.model.csm import UNUSED, Csm
from csm_core.selfcheck.parity import our_logits, their_logits

CODES = 2048


def random_rows(count, codebooks, text_vocab):
    """Runs of text and runs of frames."""
    generator = torch.Generator().manual_seed(count)
    rows = torch.randint(CODES, (1, count, codebooks + 1), generator=generator)
    rows[..., -1] %= text_vocab
    is_text = torch.arange(count) % 50 < 9
    rows[:, is_text, :-1] = UNUSED
    rows[:, ~is_text, -1] = UNUSED
    return rows


def load(folder, precision="float32"):
    config, stored = open_checkpoint(Repository(folder))
    return Csm(config, load_weights(config, stored, torch.device("cpu"), precision), CODES)


def worst_error(ours, theirs, positions):
    codebooks = theirs.config.num_codebooks
    rows = random_rows(positions[-1] + 1, codebooks, 400)
    frames = random_rows(50, codebooks, 400)[0, 10:, :-1].repeat(2, 1)[: len(positions)]
    expected = their_logits(theirs, rows, positions, frames)[..., :CODES]
    assert expected.std() > 0.5
    return (our_logits(ours, rows, positions, frames) - expected).abs().max()


def greedy_codes(folder, reference):
    with Engine.load(folder, device="cpu", precision="float32") as engine:
        take = engine.generate("good morning", speaker=1, top_k=1, max_seconds=0.8)
        ids = engine.build_prompt([], Segment(1, "good morning")).tokens[..., -1]
    specials = [2048, 2049, 2050]
    theirs = reference.generate(
        input_ids=ids,
        max_new_tokens=10,
        do_sample=False,
        depth_decoder_do_sample=False,
        suppress_tokens=specials,
        depth_decoder_suppress_tokens=specials,
    )
    return take.codes.tolist(), theirs[0].tolist()

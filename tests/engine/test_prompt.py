import numpy as np
import pytest
import torch
from transformers import CsmProcessor, EncodecFeatureExtractor, PreTrainedTokenizerFast

from csm_core import CsmError, Engine, Segment
from csm_core.model.mimi.codec import Codec
from harness import standin

CODES = np.array([[5] * 8, [6] * 8])


def test_embeddings_equal_those_of_transformers(llama_folder, mimi, context, tmp_path):
    settings = standin.small_settings(text_vocab=128256)
    theirs = standin.reference_model(settings)
    standin.write(tmp_path, settings, standin.tensors_of(theirs))
    theirs.codec_model = mimi
    turns = [
        Segment(0, '"Good morning," she said.', context[0].audio[:40_000]),
        Segment(3, "(laughs) Hello there.", context[1].audio[:38_400]),
    ]
    processor = CsmProcessor(
        EncodecFeatureExtractor(), PreTrainedTokenizerFast.from_pretrained(llama_folder)
    )
    bos, eos = "<|begin_of_text|>", "<|end_of_text|>"
    text = "".join(f"{bos}[{t.speaker}]{t.text}{eos}<|AUDIO|><|audio_eos|>" for t in turns)
    inputs = processor(
        text=f"{text}{bos}[0]And you?{eos}",
        audio=[np.pad(turn.audio, (0, -len(turn.audio) % 1920)) for turn in turns],
    )
    with torch.inference_mode():
        expected = theirs._merge_input_ids_with_input_values(
            inputs["input_ids"], inputs["input_values"], inputs["input_values_cutoffs"]
        )["inputs_embeds"]

    with Engine.load(tmp_path, tokenizer=llama_folder, device="cpu", precision="float32") as engine:
        prompt = engine.build_prompt(turns, Segment(0, "And you?"))
        ours = engine._worker.runner.model.embed(prompt.tokens.where(prompt.mask, -1))
    assert ours.shape == expected.shape
    assert (ours - expected).abs().max() < 1e-5


def test_rows_and_mask(engine):
    turns = [Segment(1, "a", codes=CODES), Segment(2, "b")]
    prompt = engine.build_prompt(turns, Segment(1, "c", codes=CODES[:1]))
    first, second, third = (engine.tokenizer.encode(text) for text in ("[1]a", "[2]b", "[1]c"))

    assert prompt.tokens.dtype == torch.int64
    assert prompt.tokens[0, :, -1].tolist() == [*first, 0, 0, 0, *second, *third, 0]
    assert prompt.tokens[0, :, 0].tolist() == [*[0] * 4, 5, 6, 0, *[0] * 8, 5]
    is_text = [True] * 4 + [False] * 3 + [True] * 8 + [False]
    assert prompt.mask[0].tolist() == [[not text] * 8 + [text] for text in is_text]
    assert [engine.count_rows(turn) for turn in turns] == [7, 4]


def test_a_take_is_never_encoded_and_a_recording_only_once(engine, context, monkeypatch):
    take = engine.generate("good morning", context=context, max_seconds=0.4)
    encode, calls = Codec.encode, []
    monkeypatch.setattr(Codec, "encode", lambda *args: calls.append(1) or encode(*args))

    prompt = engine.build_prompt([take.segment], Segment(0, "yes"))
    assert prompt.tokens[0, 5:10, :-1].tolist() == take.codes.tolist()
    assert not calls
    for _ in range(2):
        engine.build_prompt([Segment(0, "again", context[0].audio[:9999].copy())], Segment(0, "a"))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"speaker": -1}, "whole number"),
        ({"speaker": "Ann"}, "whole number"),
        ({"text": None}, "must be a string"),
        ({"audio": np.zeros((2, 100), np.float32)}, "one channel"),
        ({"audio": np.zeros(100, np.int16)}, "finite floats"),
        ({"audio": np.full(100, np.nan)}, "finite floats"),
        ({"audio": np.zeros(24_000 * 90)}, "Leave out old turns"),
        ({"codes": CODES + 2048}, "from 0 to 2047"),
    ],
)
def test_a_bad_turn_is_refused(engine, fields, message):
    with pytest.raises(CsmError, match=message):
        engine.build_prompt([Segment(**{"speaker": 0, "text": "a"} | fields)], Segment(0, "b"))

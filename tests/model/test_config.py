"""Our reading of config.json, against transformers'."""

from copy import deepcopy

import pytest
from transformers import CsmConfig

from csm_core import CsmError
from csm_core.model.config import ModelConfig, published_settings
from harness import standin

OLD_ROPE = {"rope_theta": 1e4, "rope_scaling": None, "num_key_value_heads": None, "head_dim": None}


@pytest.mark.parametrize(
    "settings",
    [{"model_type": "csm"}, published_settings(), standin.small_settings() | OLD_ROPE],
    ids=["defaults", "published", "nulls"],
)
def test_what_is_left_out_has_transformers_value(settings):
    filled = CsmConfig.from_dict(deepcopy(settings)).to_dict()
    ours, theirs = (vars(ModelConfig.parse(s, "")) | {"settings": 0} for s in (settings, filled))
    assert ours == theirs


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden_size": "big"}, "hidden_size is 'big'"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"hidden_act": "gelu"}, "gelu is not supported"),
        ({"rope_scaling": {"type": "yarn"}}, "yarn is not supported"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "factor"),
        ({"depth_decoder_config": [1]}, "can't be used"),
    ],
)
def test_a_config_that_cannot_be_used(change, cause):
    with pytest.raises(CsmError, match=cause):
        ModelConfig.parse(published_settings() | change, "it")

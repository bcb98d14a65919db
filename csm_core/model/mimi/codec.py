"""Mimi, the codec: its files, transformers' encoder, and our streaming decoder."""

from typing import Any

import numpy as np
import torch

from csm_core.errors import LoadError
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.mimi.decoder import MimiStream, Prepare, torch_product
from csm_core.rates import FRAME_SAMPLES, Audio, Codes

DEFAULT_CODEC = "kyutai/mimi"


class Codec:
    def __init__(self, repository: Repository, codebooks: int) -> None:
        from transformers import MimiModel

        if repository.json("config.json").get("model_type") != "mimi":
            raise LoadError(f"{repository.name} is not a Mimi codec. Use {DEFAULT_CODEC}.")
        path = repository.file("model.safetensors")
        self._tensors = TensorFiles([path])
        encoder: Any
        encoder, report = MimiModel.from_pretrained(
            path.parent, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True
        )
        faults = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
        if faults:
            raise LoadError(
                f"In the codec {repository.name}, {min(faults)} is missing or misshapen. "
                f"Use {DEFAULT_CODEC}."
            )
        self._encoder, self._config = encoder, encoder.config
        if codebooks > self._config.num_quantizers:
            raise LoadError(
                f"The model needs {codebooks} codebooks, and the codec {repository.name} has "
                f"{self._config.num_quantizers}. Use {DEFAULT_CODEC}."
            )
        self.codebooks = codebooks
        self.codes: int = self._config.codebook_size

    @torch.inference_mode()
    def encode(self, audio: Audio) -> Codes:
        """Runs on the CPU, so any thread may call it, and every device gets the same codes."""
        # Implementations of Mimi agree on a last frame only if it is whole.
        whole = torch.from_numpy(np.pad(audio, (0, -len(audio) % FRAME_SAMPLES)))
        codes = self._encoder.encode(whole[None, None], num_quantizers=self.codebooks).audio_codes
        return np.ascontiguousarray(codes[0].T.numpy())

    def decoder(
        self, slots: int, device: torch.device, prepare: Prepare = torch_product
    ) -> MimiStream:
        return MimiStream(self._config, self._tensors, self.codebooks, slots, device, prepare)

"""Mimi, the codec: its files, and the encoder and decoder that are made of them."""

from functools import cached_property

import numpy as np
import torch

from csm_core.errors import LoadError
from csm_core.model.backend import backend_for
from csm_core.model.checkpoint.repository import Repository
from csm_core.model.checkpoint.tensors import TensorFiles
from csm_core.model.mimi.config import MimiConfig
from csm_core.model.mimi.decoder import MimiDecoder
from csm_core.model.mimi.encoder import MimiEncoder
from csm_core.model.mimi.layers import Builder
from csm_core.model.streams import TORCH_OPERATIONS, StreamOperations
from csm_core.rates import FRAME_SAMPLES, Audio, Codes

DEFAULT_CODEC = "kyutai/mimi"
CPU = torch.device("cpu")


class Codec:
    def __init__(self, repository: Repository, codebooks: int) -> None:
        settings = repository.json("config.json")
        if settings.get("model_type") != "mimi":
            raise LoadError(f"{repository.name} is not a Mimi codec. Use {DEFAULT_CODEC}.")
        self._config = config = MimiConfig.parse(settings)
        if codebooks > config.num_quantizers:
            raise LoadError(
                f"The model needs {codebooks} codebooks, and the codec {repository.name} has "
                f"{config.num_quantizers}. Use {DEFAULT_CODEC}."
            )
        self._tensors = TensorFiles([repository.file("model.safetensors")])
        if faults := config.shapes(codebooks).items() - self._tensors.shapes.items():
            raise LoadError(
                f"In the codec {repository.name}, {min(faults)[0]} is missing or misshapen. "
                f"Use {DEFAULT_CODEC}."
            )
        self.codebooks = codebooks
        self.codebook_size = config.codebook_size
        #: Whose kernels encode. It may be changed until the first recording is.
        self.backend = backend_for("float32", CPU)

    @torch.inference_mode()
    def encode(self, audio: Audio) -> Codes:
        """Runs on the CPU, so any thread may call it, and every device gets the same codes."""
        # Implementations of Mimi agree on a last frame only if it is whole.
        whole = torch.from_numpy(np.pad(audio, (0, -len(audio) % FRAME_SAMPLES)))
        with self.backend.own_threads():
            return self._encoder(whole).numpy()

    def decoder(
        self, device: torch.device, operations: StreamOperations = TORCH_OPERATIONS
    ) -> MimiDecoder:
        return MimiDecoder(Builder(self._config, self._tensors, device, operations), self.codebooks)

    @cached_property
    def _encoder(self) -> MimiEncoder:
        """It takes 0.2 GB, and a voice whose codes are stored never needs it."""
        builder = Builder(self._config, self._tensors, CPU, self.backend.streams)
        return MimiEncoder(builder, self.codebooks)

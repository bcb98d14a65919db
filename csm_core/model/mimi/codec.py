"""Opens the files of the Mimi codec, and builds its encoder and its decoders from them."""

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
from csm_core.model.mimi.layers import LayerBuilder
from csm_core.model.streams import TORCH_OPERATIONS, StreamOperations
from csm_core.rates import FRAME_SAMPLES, Audio, Codes

DEFAULT_CODEC = "kyutai/mimi"
CPU = torch.device("cpu")


class Codec:
    """A Mimi checkpoint whose tensors have been checked, limited to its first `codebooks`."""

    def __init__(self, repository: Repository, codebooks: int) -> None:
        settings = repository.json("config.json")
        if settings.get("model_type") != "mimi":
            raise LoadError(f"{repository.name} is not a Mimi codec. Use {DEFAULT_CODEC}.")
        config = MimiConfig.parse(settings)
        if codebooks > config.num_quantizers:
            raise LoadError(
                f"The model needs {codebooks} codebooks, and the codec {repository.name} has "
                f"{config.num_quantizers}. Use {DEFAULT_CODEC}."
            )
        tensors = TensorFiles([repository.file("model.safetensors")])
        if unmatched := config.expected_shapes(codebooks).items() - tensors.shapes.items():
            first_name, _ = min(unmatched)
            raise LoadError(
                f"In the codec {repository.name}, {first_name} is missing or misshapen. "
                f"Use {DEFAULT_CODEC}."
            )
        self._config = config
        self._tensors = tensors
        self.codebooks = codebooks
        self.codebook_size = config.codebook_size
        #: The backend that encodes. It may be changed until the first recording is encoded.
        self.backend = backend_for("float32", CPU)

    @torch.inference_mode()
    def encode(self, audio: Audio) -> Codes:
        """Encode audio as (frames, K) codes.

        It runs on the CPU, so any thread may call it, and every device gets the same codes.
        """
        # Pad to whole frames, since implementations of Mimi encode a partial frame differently.
        padding = -len(audio) % FRAME_SAMPLES
        padded = torch.from_numpy(np.pad(audio, (0, padding)))
        with self.backend.own_threads():
            return self._encoder(padded).numpy()

    def decoder(
        self, device: torch.device, operations: StreamOperations = TORCH_OPERATIONS
    ) -> MimiDecoder:
        """Build a new decoder, with its weights on the device."""
        builder = LayerBuilder(self._config, self._tensors, device, operations)
        return MimiDecoder(builder, self.codebooks)

    @cached_property
    def _encoder(self) -> MimiEncoder:
        """Build the encoder on first use: it takes 0.2 GB, and only new audio needs it."""
        builder = LayerBuilder(self._config, self._tensors, CPU, self.backend.streams)
        return MimiEncoder(builder, self.codebooks)

"""The shape of a Mimi checkpoint, and the tensors that it must have."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from csm_core.model.checkpoint.tensors import Shapes

#: The checkpoint numbers the convolutional layers of the encoder, and of the decoder, like this:
#: 0 is the first convolution; each stage takes the next three numbers; an ELU and the last
#: convolution follow. An encoder's stage is a residual block, an ELU and a strided convolution. A
#: decoder's stage is an ELU, a transposed convolution and a residual block.
LAYERS_PER_STAGE = 3


class Quantizer(NamedTuple):
    """Names one of Mimi's two residual vector quantizers, the semantic and the acoustic."""

    prefix: str  # of its tensors' names
    codebooks: int  # how many of its codebooks are in use


@dataclass(frozen=True)
class MimiConfig:
    """Holds Mimi's settings, under the names and with the defaults of transformers' config.json."""

    hidden_size: int = 512
    intermediate_size: int = 2048
    num_hidden_layers: int = 8
    num_attention_heads: int = 8
    head_dim: int = 64
    sliding_window: int = 250
    norm_eps: float = 1e-5
    rope_theta: float = 10_000.0
    num_filters: int = 64
    upsampling_ratios: tuple[int, ...] = (8, 6, 5, 4)
    num_quantizers: int = 32
    num_semantic_quantizers: int = 1
    codebook_size: int = 2048
    codebook_dim: int = 256

    @classmethod
    def parse(cls, settings: dict[str, Any]) -> "MimiConfig":
        """Read the contents of config.json. What is missing, null or zero keeps its default."""
        settings = settings | (settings.get("rope_parameters") or {})
        names = [field.name for field in fields(cls)]
        return cls(**{name: settings[name] for name in names if settings.get(name)})

    @property
    def last_convolution(self) -> int:
        """The number of the last convolutional layer, in the encoder and in the decoder."""
        return LAYERS_PER_STAGE * len(self.upsampling_ratios) + 2

    def quantizers(self, codebooks: int) -> list[Quantizer]:
        """Return the two quantizers, with the first `codebooks` codebooks split between them."""
        semantic = self.num_semantic_quantizers
        return [
            Quantizer("quantizer.semantic_residual_vector_quantizer.", semantic),
            Quantizer("quantizer.acoustic_residual_vector_quantizer.", codebooks - semantic),
        ]

    def expected_shapes(self, codebooks: int) -> Shapes:
        """Return the name and shape of every tensor that is needed for `codebooks` codebooks."""
        width = self.hidden_size
        return {
            "downsample.conv.weight": (width, width, 4),
            "upsample.conv.weight": (width, 1, 4),
            **self._convolution_shapes(),
            **self._quantizer_shapes(codebooks),
            **self._transformer_shapes(),
        }

    def _quantizer_shapes(self, codebooks: int) -> Shapes:
        shapes: Shapes = {}
        for quantizer in self.quantizers(codebooks):
            prefix = quantizer.prefix
            shapes[f"{prefix}input_proj.weight"] = (self.codebook_dim, self.hidden_size, 1)
            shapes[f"{prefix}output_proj.weight"] = (self.hidden_size, self.codebook_dim, 1)
            for index in range(quantizer.codebooks):
                codebook = f"{prefix}layers.{index}.codebook"
                shapes[f"{codebook}.embed_sum"] = (self.codebook_size, self.codebook_dim)
                shapes[f"{codebook}.cluster_usage"] = (self.codebook_size,)
        return shapes

    def _transformer_shapes(self) -> Shapes:
        width = self.hidden_size
        attention_width = self.num_attention_heads * self.head_dim
        layer_shapes: Shapes = {
            "input_layernorm.weight": (width,),
            "input_layernorm.bias": (width,),
            "self_attn.q_proj.weight": (attention_width, width),
            "self_attn.k_proj.weight": (attention_width, width),
            "self_attn.v_proj.weight": (attention_width, width),
            "self_attn.o_proj.weight": (width, attention_width),
            "self_attn_layer_scale.scale": (width,),
            "post_attention_layernorm.weight": (width,),
            "post_attention_layernorm.bias": (width,),
            "mlp.fc1.weight": (self.intermediate_size, width),
            "mlp.fc2.weight": (width, self.intermediate_size),
            "mlp_layer_scale.scale": (width,),
        }
        shapes: Shapes = {}
        for transformer in ("encoder_transformer", "decoder_transformer"):
            for index in range(self.num_hidden_layers):
                for name, shape in layer_shapes.items():
                    shapes[f"{transformer}.layers.{index}.{name}"] = shape
        return shapes

    def _convolution_shapes(self) -> Shapes:
        """Walk up the encoder's stages, and down the decoder's, which mirror them.

        Kernels are (outputs, inputs, taps), but the transposed ones are (inputs, outputs, taps).
        """
        shapes: Shapes = {}

        def add(name: str, outputs: int, inputs: int, taps: int) -> None:
            shapes[f"{name}.conv.weight"] = (outputs, inputs, taps)
            shapes[f"{name}.conv.bias"] = (outputs,)

        last = self.last_convolution
        channels = self.num_filters
        add("encoder.layers.0", outputs=channels, inputs=1, taps=7)
        add(f"decoder.layers.{last}", outputs=1, inputs=channels, taps=3)
        for stage, ratio in enumerate(reversed(self.upsampling_ratios)):
            before = LAYERS_PER_STAGE * stage  # the layer before the encoder's stage
            # The decoder mirrors the encoder, so its layers are counted back from the last.
            for block in (f"encoder.layers.{before + 1}", f"decoder.layers.{last - before - 2}"):
                add(f"{block}.block.1", outputs=channels // 2, inputs=channels, taps=3)
                add(f"{block}.block.3", outputs=channels, inputs=channels // 2, taps=1)
            strided = f"encoder.layers.{before + 3}"
            add(strided, outputs=2 * channels, inputs=channels, taps=2 * ratio)
            transposed = f"decoder.layers.{last - before - 3}"
            shapes[f"{transposed}.conv.weight"] = (2 * channels, channels, 2 * ratio)
            shapes[f"{transposed}.conv.bias"] = (channels,)
            channels *= 2
        add(f"encoder.layers.{last}", outputs=self.hidden_size, inputs=channels, taps=3)
        add("decoder.layers.0", outputs=channels, inputs=self.hidden_size, taps=7)
        return shapes

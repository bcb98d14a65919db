"""The shape of a Mimi checkpoint, and the tensors that it must have."""

from dataclasses import dataclass, fields
from typing import Any

from csm_core.model.checkpoint.tensors import Shapes


@dataclass(frozen=True)
class MimiConfig:
    """By the names and defaults of transformers' config.json."""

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
        settings = settings | (settings.get("rope_parameters") or {})
        return cls(**{f.name: settings[f.name] for f in fields(cls) if settings.get(f.name)})

    def quantizers(self, codebooks: int) -> list[tuple[str, int]]:
        """The prefix of each, and how many of its codebooks are among the first so many."""
        semantic = self.num_semantic_quantizers
        counts = {"semantic": semantic, "acoustic": codebooks - semantic}
        return [(f"quantizer.{k}_residual_vector_quantizer.", n) for k, n in counts.items()]

    def shapes(self, codebooks: int) -> Shapes:
        width, code = self.hidden_size, self.codebook_dim
        shapes: Shapes = {
            "downsample.conv.weight": (width, width, 4),
            "upsample.conv.weight": (width, 1, 4),
            **self._convolution_shapes(),
        }
        for prefix, count in self.quantizers(codebooks):
            shapes[f"{prefix}input_proj.weight"] = code, width, 1
            shapes[f"{prefix}output_proj.weight"] = width, code, 1
            for n in range(count):
                shapes[f"{prefix}layers.{n}.codebook.embed_sum"] = self.codebook_size, code
                shapes[f"{prefix}layers.{n}.codebook.cluster_usage"] = (self.codebook_size,)
        heads = self.num_attention_heads * self.head_dim
        layer: Shapes = {
            **{f"self_attn.{name}_proj.weight": (heads, width) for name in "qkv"},
            "self_attn.o_proj.weight": (width, heads),
            "mlp.fc1.weight": (self.intermediate_size, width),
            "mlp.fc2.weight": (width, self.intermediate_size),
            **{f"{part}_layer_scale.scale": (width,) for part in ("self_attn", "mlp")},
            **{
                f"{norm}_layernorm.{part}": (width,)
                for norm in ("input", "post_attention")
                for part in ("weight", "bias")
            },
        }
        return shapes | {
            f"{side}_transformer.layers.{n}.{name}": shape
            for side in ("encoder", "decoder")
            for n in range(self.num_hidden_layers)
            for name, shape in layer.items()
        }

    def _convolution_shapes(self) -> Shapes:
        """The decoder mirrors the encoder, and its transposed kernels are (in, out, taps)."""
        last, channels = 3 * len(self.upsampling_ratios) + 2, self.num_filters
        kernels = {"encoder.layers.0": (channels, 1, 7), f"decoder.layers.{last}": (1, channels, 3)}
        shapes: Shapes = {}
        for n, ratio in enumerate(reversed(self.upsampling_ratios)):
            for block in (f"encoder.layers.{3 * n + 1}", f"decoder.layers.{last - 3 * n - 2}"):
                kernels[f"{block}.block.1"] = channels // 2, channels, 3
                kernels[f"{block}.block.3"] = channels, channels // 2, 1
            strided = kernels[f"encoder.layers.{3 * n + 3}"] = 2 * channels, channels, 2 * ratio
            transposed = f"decoder.layers.{last - 3 * n - 3}.conv"
            shapes |= {f"{transposed}.weight": strided, f"{transposed}.bias": (channels,)}
            channels *= 2
        kernels[f"encoder.layers.{last}"] = self.hidden_size, channels, 3
        kernels["decoder.layers.0"] = channels, self.hidden_size, 7
        for name, shape in kernels.items():
            shapes |= {f"{name}.conv.weight": shape, f"{name}.conv.bias": shape[:1]}
        return shapes

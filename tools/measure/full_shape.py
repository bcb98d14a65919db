"""The parity tests at CSM-1B's full shape, on random weights. It needs 20 GB of memory.

python -m tools.measure.full_shape
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from csm_core.model.config import published_settings
from harness import parity, standin

POSITIONS = [0, 1, 2, 700, 1023, 2045, 2046, 2047]


def main() -> None:
    reference = standin.reference_model(published_settings()).requires_grad_(False)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tensors = reference.state_dict()
        del tensors[standin.BACKBONE_TABLE]  # the depth decoder's is the same tensor
        standin.write(folder, published_settings(), tensors)
        error = parity.worst_error(parity.load(folder), reference, POSITIONS)
        print(f"logits within {error:.1e}", flush=True)
        ours, theirs = parity.greedy_codes(folder, reference)
        assert ours == theirs
        print("the same greedy codes")


if __name__ == "__main__":
    main()

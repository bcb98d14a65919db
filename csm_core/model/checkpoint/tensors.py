"""Tensors in safetensors files, read one at a time."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from csm_core.model.checkpoint.repository import damaged_file_error

Shapes = dict[str, tuple[int, ...]]


class TensorFiles(Mapping[str, Tensor]):
    """The tensors of some safetensors files, each read when it is asked for.

    Nothing is mapped: the memory that a tensor took goes when it does, and Windows would charge
    each mapping the size of the whole file.
    """

    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self.shapes: Shapes = {}
        self._homes: dict[str, tuple[Path, str]] = {}  # each tensor's file, and its name there
        self._transforms: dict[tuple[Path, str], list[Callable[[Tensor], Tensor]]] = {}
        for path in files:
            try:
                with safe_open(path, "pt", backend="pread") as file:
                    for name in file.keys():  # noqa: SIM118 (not a dict)
                        self.shapes[name] = tuple(file.get_slice(name).get_shape())
                        self._homes[name] = path, name
            except (OSError, SafetensorError) as error:
                raise damaged_file_error(path, error) from error

    def __getitem__(self, name: str) -> Tensor:
        path, stored_name = self._homes[name]
        with safe_open(path, "pt", backend="pread") as file:
            tensor = file.get_tensor(stored_name)
        for function in self._transforms.get((path, stored_name), ()):
            tensor = function(tensor)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)

    def alias(self, known: str, name: str) -> None:
        self._homes[name], self.shapes[name] = self._homes[known], self.shapes[known]

    def rename(self, old: str, new: str) -> None:
        self._homes[new], self.shapes[new] = self._homes.pop(old), self.shapes.pop(old)

    def transform(self, name: str, function: Callable[[Tensor], Tensor]) -> None:
        """Have the tensor pass through the function, under any of its names, when it is read."""
        self._transforms.setdefault(self._homes[name], []).append(function)

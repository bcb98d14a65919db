"""Reads the tensors of safetensors files, one at a time."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from torch import Tensor

from csm_core.model.checkpoint.repository import damaged_file_error

Shapes = dict[str, tuple[int, ...]]  # by the tensor's name


class _Location(NamedTuple):
    """Says where a tensor is stored, which a rename or an alias doesn't change."""

    path: Path
    stored_name: str


class TensorFiles(Mapping[str, Tensor]):
    """The tensors of some safetensors files, each read when it is asked for.

    The files are read, not memory-mapped, so a tensor's memory is freed along with the tensor.
    Besides, Windows would count the size of the whole file against memory for each mapping.
    """

    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self.shapes: Shapes = {}
        self._locations: dict[str, _Location] = {}
        self._transforms: dict[_Location, list[Callable[[Tensor], Tensor]]] = {}
        for path in files:
            try:
                with safe_open(path, "pt", backend="pread") as file:
                    for name in file.keys():  # noqa: SIM118 (not a dict)
                        self.shapes[name] = tuple(file.get_slice(name).get_shape())
                        self._locations[name] = _Location(path, name)
            except (OSError, SafetensorError) as error:
                raise damaged_file_error(path, error) from error

    def __getitem__(self, name: str) -> Tensor:
        location = self._locations[name]
        with safe_open(location.path, "pt", backend="pread") as file:
            tensor = file.get_tensor(location.stored_name)
        for function in self._transforms.get(location, ()):
            tensor = function(tensor)
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._locations  # Mapping's own would read the tensor.

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def alias(self, existing: str, new: str) -> None:
        """Make a tensor available under a second name."""
        self._locations[new] = self._locations[existing]
        self.shapes[new] = self.shapes[existing]

    def rename(self, old: str, new: str) -> None:
        self._locations[new] = self._locations.pop(old)
        self.shapes[new] = self.shapes.pop(old)

    def transform(self, name: str, function: Callable[[Tensor], Tensor]) -> None:
        """Have the tensor pass through the function, under any of its names, when it is read."""
        self._transforms.setdefault(self._locations[name], []).append(function)

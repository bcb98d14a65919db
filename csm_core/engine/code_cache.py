"""Keeps the codes of recent recordings, by their content and their owner."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable

from csm_core.rates import Audio, Codes

CACHED_FRAMES = 100_000  # two hours of recordings, in 26 MB at most


class CodeCache:
    def __init__(self, at_once: int = 1) -> None:
        self._encoded: OrderedDict[tuple[str, bytes], Codes] = OrderedDict()
        self._cache_lock = threading.Lock()
        self._encoders = threading.Semaphore(at_once)

    def codes(self, audio: Audio, cache_key: str, encode: Callable[[Audio], Codes]) -> Codes:
        key = cache_key, hashlib.sha256(audio.data).digest()
        if (codes := self._recall(key)) is not None:
            return codes
        with self._encoders:  # whoever waited here may have waited for the same recording
            if (codes := self._recall(key)) is None:
                codes = encode(audio)
                with self._cache_lock:
                    self._encoded[key] = codes
                    while sum(map(len, self._encoded.values())) > CACHED_FRAMES:
                        self._encoded.popitem(last=False)
            return codes

    def _recall(self, key: tuple[str, bytes]) -> Codes | None:
        with self._cache_lock:
            if key in self._encoded:
                self._encoded.move_to_end(key)
            return self._encoded.get(key)

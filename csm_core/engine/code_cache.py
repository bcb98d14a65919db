"""Caches the codec's encoding ("codes") of recent recordings, by their content and their owner."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable

from csm_core.rates import Audio, Codes

CACHED_FRAMES = 100_000  # two hours of recordings, in 26 MB at most

_Key = tuple[str, bytes]  # the owner's cache key, and the digest of the audio


class CodeCache:
    """A cache that any thread may use. It drops the recordings that were used longest ago."""

    def __init__(self, at_once: int = 1) -> None:
        """At most `at_once` recordings are encoded at the same time."""
        self._encoded: OrderedDict[_Key, Codes] = OrderedDict()
        self._cache_lock = threading.Lock()
        self._encoders = threading.Semaphore(at_once)

    def codes(self, audio: Audio, cache_key: str, encode: Callable[[Audio], Codes]) -> Codes:
        """Return the audio's codes: those kept under this `cache_key`, or else new ones."""
        key = (cache_key, hashlib.sha256(audio.data).digest())
        if (codes := self._look_up(key)) is not None:
            return codes
        with self._encoders:
            # Another thread may have encoded the same recording while this one waited.
            codes = self._look_up(key)
            if codes is None:
                codes = encode(audio)
                self._store(key, codes)
            return codes

    def _look_up(self, key: _Key) -> Codes | None:
        with self._cache_lock:
            if key in self._encoded:
                self._encoded.move_to_end(key)
            return self._encoded.get(key)

    def _store(self, key: _Key, codes: Codes) -> None:
        with self._cache_lock:
            self._encoded[key] = codes
            while sum(map(len, self._encoded.values())) > CACHED_FRAMES:
                self._encoded.popitem(last=False)

import os

import pytest
import torch
from huggingface_hub import constants

from csm_core.model.checkpoint import weight_cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    class Cache:
        folder = tmp_path / "cache" / "csm-studio"
        source = tmp_path / "model.safetensors"
        conversions = 0

        def get(self, settings=None):
            weights = weight_cache.cached([self.source], settings, self.convert)
            assert weights["w"].tolist() == list(range(1000))

        def convert(self):
            self.conversions += 1
            return {"w": torch.arange(1000)}

    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    Cache.source.write_bytes(b"first")
    return Cache()


def test_weights_are_converted_once_until_their_source_changes(cache):
    cache.get()
    cache.get()
    assert cache.conversions == 1
    cache.source.write_bytes(b"other")
    os.utime(cache.source, (1, 1))
    cache.get()
    cache.get("another config")
    assert cache.conversions == 3


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + b"\xff" + b[-8:]])
def test_a_damaged_file_is_made_again(cache, damage):
    cache.get()
    (path,) = cache.folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    cache.get()
    cache.get()
    assert cache.conversions == 2


def test_a_folder_that_cannot_be_written_only_costs_time(cache, caplog):
    cache.folder.parent.write_text("a file in its way")
    cache.get()
    assert "Every start must convert" in caplog.text


def test_the_least_recently_used_goes(cache, monkeypatch):
    monkeypatch.setattr(weight_cache, "MAX_CACHE_BYTES", 17_000)  # two files
    for settings in "abac":
        for path in cache.folder.glob("*"):
            os.utime(path, (0, path.stat().st_mtime - 10))
        cache.get(settings)
    cache.get("a")
    assert (cache.conversions, len(list(cache.folder.iterdir()))) == (3, 2)

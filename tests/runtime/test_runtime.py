import os

import jax

from fcjax.runtime import devices as runtime


def test_the_compile_cache_drops_its_oldest_entries_past_its_limit(tmp_path, monkeypatch):
    folder = tmp_path / "fcjax"
    folder.mkdir()
    for age in range(5):
        (folder / f"{age}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{age}-cache", (1e9, 1e9 - age))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(runtime, "CACHE_BYTES", 350)
    shared = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    try:
        runtime.use_compile_cache()
    finally:
        jax.config.update("jax_compilation_cache_dir", shared)
    assert sorted(entry.name for entry in folder.iterdir()) == ["0-cache", "1-cache", "2-cache"]

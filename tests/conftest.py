import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from jaxtyping import install_import_hook

import fcjax
import tests.named_axes  # noqa: F401
from fcjax.runtime.compiling import BRIEF
from fcjax.runtime.devices import use_all_cores, use_compile_cache

install_import_hook(
    [
        "fcjax.forecast.models",
        "fcjax.studies.curves.fit",
        "fcjax.swarms",
        "fcjax.blocks",
        "fcjax.papers",
    ],
    "tests.named_axes.checked",
)

# No shrinking: with examples that take seconds each, one failure would stall the run.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds phm2014/ and benches/."""
    if not os.environ.get("FCJAX_DATA"):
        pytest.skip("FCJAX_DATA is unset, and the real records are not ours to ship")
    return Path(os.environ["FCJAX_DATA"]).resolve()


def pytest_configure(config):
    """Two devices, so that sharding is tested on any machine, and one compile cache for all."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["XDG_CACHE_HOME"] = cache.name
        # The tests are mostly compiling. XLA reads this as its first back end starts.
        probe = [sys.executable, "-c", "import jax; jax.devices()"]
        flags = " ".join(f"--{name}={str(value).lower()}" for name, value in BRIEF)
        trial = subprocess.run(probe, env={**os.environ, "XLA_FLAGS": flags}, capture_output=True)
        if not trial.returncode:
            os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}"
    use_all_cores(2)
    use_compile_cache()


@pytest.fixture(scope="session")
def stack():
    """A small simulated record with three recoveries, and its truth."""
    return fcjax.simulate_stack(250, seed=1, spacing_h=70)

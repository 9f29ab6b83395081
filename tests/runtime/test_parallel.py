import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fcjax import PopulationMap
from fcjax.runtime.population_map import CPU_CHUNK_BYTES


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("chunk", [1, 3, 100])
def test_any_count_keeps_its_order_and_compiles_once(devices, chunk, monkeypatch):
    monkeypatch.delenv("FCJAX_LAYOUT", raising=False)  # only a CPU's chunks are this small
    traces = []

    def function(member, shared):
        traces.append(1)
        return {"row": member * shared}

    population = PopulationMap(function, 11, CPU_CHUNK_BYTES // chunk, jax.devices()[:devices])
    shared = np.array([1, 10], "float32")
    for count in (11, 1, 6):
        members = np.arange(count, dtype="float32") + 1
        np.testing.assert_array_equal(population(members, shared)["row"], members[:, None] * shared)
    assert len(traces) == 1 and population.chunk <= chunk


def test_members_may_hold_empty_arrays():
    def function(member, _):
        return jnp.concatenate([member["values"], member["sensors"]], axis=1).sum()

    members = {"values": np.ones((4, 5, 1), "float32"), "sensors": np.ones((4, 5, 0), "float32")}
    np.testing.assert_array_equal(PopulationMap(function, 4, CPU_CHUNK_BYTES)(members), [5] * 4)

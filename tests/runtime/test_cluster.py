"""What JAX is asked for. tests/command/test_stopping.py runs real clusters."""

from types import SimpleNamespace

import pytest

from fcjax import UserError
from fcjax.runtime import cluster, population_map

HOSTS = {"node1": "192.0.2.7", "debian": "127.0.1.1", "0.0.0.0": "0.0.0.0"}


class Asked(Exception):
    pass


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def initialize(*arguments, **options):
        raise Asked(*arguments, options["coordinator_bind_address"])

    monkeypatch.setattr(cluster.socket, "gethostbyname", HOSTS.__getitem__)
    monkeypatch.setattr(cluster.jax.distributed, "initialize", initialize)
    monkeypatch.setattr(cluster.xla_bridge, "backends_are_initialized", lambda: False)


def test_slurm_binds_one_address(monkeypatch):
    slurm = {"JOB_ID": "1", "STEP_NODELIST": "node[1-4]", "NTASKS": "4", "PROCID": "3"}
    for name, value in {**slurm, "LOCALID": "1", "STEP_NUM_NODES": "2"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(Asked) as asked:
        cluster.join_cluster("auto", None, None)
    assert asked.value.args == ("192.0.2.7:61441", 4, 3, "192.0.2.7:61441")


@pytest.mark.parametrize(
    ("neighbours", "gpu"), [((), None), ((0,), "1"), ((3,), "0"), ((0, 1), "2")]
)
def test_processes_on_one_node_take_a_gpu_each_and_a_lone_one_all(monkeypatch, neighbours, gpu):
    store, chosen = {f"fcjax/gpus/{n}": "elsewhere" for n in range(4)}, {}

    def tell(key, value):
        store.update({key: value, **{f"fcjax/gpus/{n}": value for n in neighbours}})

    client = SimpleNamespace(key_value_set=tell, blocking_key_value_get=lambda key, _: store[key])
    monkeypatch.setattr(cluster.distributed.global_state, "client", client)
    monkeypatch.setattr(cluster.jax.config, "update", chosen.__setitem__)
    cluster._share_gpus(4, 2)
    assert chosen.get("jax_cuda_visible_devices") == gpu


@pytest.mark.parametrize("host", ["debian", "0.0.0.0"])
def test_an_address_that_others_cannot_reach_or_that_is_every_one_is_refused(host):
    with pytest.raises(UserError, match="ADDRESS:port"):
        cluster.join_cluster(f"{host}:1234", 2, 0)


def test_a_task_that_slurm_confined_to_one_gpu_takes_that_one(monkeypatch):
    store, chosen = {}, {}
    client = SimpleNamespace(
        key_value_set=lambda _, value: store.update(seen=value),
        blocking_key_value_get=lambda *_: store["seen"],
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(cluster.distributed.global_state, "client", client)
    monkeypatch.setattr(cluster.jax.config, "update", chosen.__setitem__)
    cluster._share_gpus(4, 3)
    assert chosen["jax_cuda_visible_devices"] == "0"


def test_a_chunk_fits_the_smallest_gpu_and_asks_none_of_another_process(monkeypatch):
    def gpu(process, stats):
        return SimpleNamespace(platform="gpu", process_index=process, memory_stats=stats)

    monkeypatch.setattr(population_map, "from_everyone", lambda own: [own, [500]])
    gpus = [gpu(1, pytest.fail), gpu(0, lambda: {"bytes_limit": 1000})]
    assert population_map.chunk_size(10, gpus) == 10

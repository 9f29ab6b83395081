"""What JAX is asked for. tests/command/test_stopping.py runs real clusters."""

import pytest

from fcjax import UserError, cluster

HOSTS = {"node1": "192.0.2.7", "debian": "127.0.1.1", "0.0.0.0": "0.0.0.0"}


class Asked(Exception):
    pass


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def initialize(*arguments, **options):
        raise Asked(*arguments, options["coordinator_bind_address"])

    monkeypatch.setattr(cluster.socket, "gethostbyname", HOSTS.__getitem__)
    monkeypatch.setattr(cluster.jax.distributed, "initialize", initialize)


@pytest.mark.parametrize(("nodes", "gpus"), [("4", None), ("2", [1])])
def test_slurm_binds_one_address_and_a_lone_task_gets_every_gpu(monkeypatch, nodes, gpus):
    slurm = {"JOB_ID": "1", "STEP_NODELIST": "node[1-4]", "NTASKS": "4", "PROCID": "3"}
    for name, value in {**slurm, "LOCALID": "1", "STEP_NUM_NODES": nodes}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(Asked) as asked:
        cluster.join_cluster("auto", None, None)
    assert asked.value.args == ("192.0.2.7:61441", 4, 3, gpus, "192.0.2.7:61441")


@pytest.mark.parametrize("host", ["debian", "0.0.0.0"])
def test_an_address_that_others_cannot_reach_or_that_is_every_one_is_refused(host):
    with pytest.raises(UserError, match="ADDRESS:port"):
        cluster.join_cluster(f"{host}:1234", 2, 0)

"""Joins the processes of a cluster, on the one network that they share."""

import ipaddress
import os
import socket
from typing import Any

import jax
import jax.extend

# JAX has no public way to ask the scheduler, or to choose where its CPU collectives listen.
from jax._src import clusters, distributed, xla_bridge
from jax._src.lib import _jax

from fcjax.errors import UserError

# How long a silent process has before the others give it up.
HEARTBEAT_S = 20
# The others wait this long for the chief, which still has the report to write.
FAREWELL_S = 3600


def _address(host: str) -> str:
    """The coordinator's IP address. One that other nodes could not reach is refused."""
    try:
        address = socket.gethostbyname(host)
    except OSError:
        raise UserError(f"runtime.coordinator: there is no host named {host!r}.") from None
    found = ipaddress.ip_address(address)
    if found.is_unspecified or (found.is_loopback and host not in ("localhost", address)):
        raise UserError(
            f"The coordinator {host} stands for {address} here, which is no address that the other "
            "nodes could reach. Set runtime.coordinator to ADDRESS:port, with the address of "
            "process 0 on the cluster's network, or to localhost:port for one machine."
        )
    return address


def _share_gpus(processes: int, index: int) -> None:
    """Processes that see the same GPUs take one each. JAX would have each claim them all."""
    client: Any = distributed.global_state.client
    visible = os.getenv("CUDA_VISIBLE_DEVICES") or os.getenv("HIP_VISIBLE_DEVICES")
    seen = repr([socket.gethostname(), visible])
    client.key_value_set(f"fcjax/gpus/{index}", seen)
    places = [client.blocking_key_value_get(f"fcjax/gpus/{n}", 60_000) for n in range(processes)]
    if places.count(seen) > 1:
        # Slurm may confine each task to GPUs of its own, which every task then numbers from 0.
        own = places[:index].count(seen) % (len(visible.split(",")) if visible else processes)
        for kind in ("cuda", "rocm"):
            jax.config.update(f"jax_{kind}_visible_devices", str(own))


def join_cluster(coordinator: str, processes: int | None, index: int | None) -> None:
    """Connects to `coordinator`, host:port or "auto". What is not given comes from Slurm or MPI."""
    given = None if coordinator == "auto" else coordinator
    if None in (given, processes, index):
        given, processes, index, _ = clusters.ClusterEnv.auto_detect_unset_distributed_params(
            given, processes, index, None, None, 300
        )
    host, _, port = (given or "").rpartition(":")
    if not host or not port.isdigit() or processes is None or index is None or index >= processes:
        raise UserError(
            "Without a scheduler, a cluster needs runtime.coordinator=host:port, "
            "runtime.processes, and runtime.process from 0 up to one less than that."
        )
    address = _address(host)
    if xla_bridge.backends_are_initialized():
        raise UserError("In a cluster, a config file may make no JAX array as it is loaded.")
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(
        f"{address}:{port}",
        processes,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"{address}:{port}",  # the default is every interface
        heartbeat_timeout_seconds=HEARTBEAT_S,
        shutdown_timeout_seconds=FAREWELL_S,
    )
    _share_gpus(processes, index)
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((address, int(port)))  # sends nothing, but picks our address on that network
        here = route.getsockname()[0]
    if jax.config.values["jax_cpu_collectives_implementation"] == "gloo":
        gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname=here)
        jax.extend.backend.register_backend_factory(
            "cpu", lambda: xla_bridge.make_cpu_client(gloo), priority=0, fail_quietly=False
        )

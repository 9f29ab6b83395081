"""The same networks in PyTorch, from the same weights, data and random draws."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map

from benchmarks.processes import Timed, each_candidate, when_ready

JUMP_BOUND = 6.0
COMPILED_ROWS = 10  # of an LSTM in one graph; more take minutes to compile


def _tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.array(array))


def _trainable(tree: Any, leaves: list) -> Any:
    if isinstance(tree, dict):
        return {name: _trainable(branch, leaves) for name, branch in tree.items()}
    leaves.append(_tensor(tree).requires_grad_())
    return leaves[-1]


def _lstm(weights: np.ndarray, leaves: list) -> torch.nn.LSTM:
    """PyTorch's fused layer. Its second bias stays at zero, since ours has only one."""
    hidden = weights.shape[1] // 4
    layer = torch.nn.LSTM(len(weights) - hidden - 1, hidden)
    layer.weight_ih_l0.data = _tensor(weights[: -hidden - 1].T).contiguous()
    layer.bias_ih_l0.data = _tensor(weights[-hidden - 1])
    layer.weight_hh_l0.data = _tensor(weights[-hidden:].T).contiguous()
    layer.bias_hh_l0.requires_grad_(False).zero_()
    leaves += [layer.weight_ih_l0, layer.bias_ih_l0, layer.weight_hh_l0]
    return layer


def _dense(inputs: torch.Tensor, layer: dict) -> torch.Tensor:
    return functional.linear(inputs, layer["kernel"].T, layer["bias"])


def _descend(leaves: list, rate: float, loss: Callable, draws: Iterable) -> Iterable[int]:
    optimiser = torch.optim.Adam(leaves, float(rate), fused=True)
    for step, draw in enumerate(draws, 1):
        optimiser.zero_grad()
        loss(draw).backward()
        optimiser.step()
        yield step


def _trained(
    loss: Callable, first: Any, draws: Any, way: str, rates: np.ndarray, rounds: int, ready: Any
) -> Timed:
    """Trains a pure `loss(parameters, draw)` at each rate: in turn, or all as one ensemble."""

    def alone(rate: float, draws: Any = draws) -> float:
        leaves = []
        parameters = _trainable(first, leaves)
        list(_descend(leaves, rate, lambda draw: loss(parameters, draw), draws))
        return loss(parameters, draws[0]).item()

    def together(draws: Any = draws) -> list[float]:
        copies = tree_map(lambda leaf: _tensor([leaf] * len(rates)).requires_grad_(), first)
        leaves, losses = tree_leaves(copies), torch.func.vmap(loss, (0, None))
        # Adam takes one rate, so it steps at 1 and each member keeps its own share of that.
        shares = [_tensor(rates).view(-1, *[1] * (leaf.ndim - 1)) for leaf in leaves]
        before = [leaf.detach().clone() for leaf in leaves]
        for _ in _descend(leaves, 1.0, lambda draw: losses(copies, draw).sum(), draws):
            for leaf, old, share in zip(leaves, before, shares, strict=True):
                leaf.data.copy_(old.lerp_(leaf.data, share))
        return losses(copies, draws[0]).tolist()

    if way == "torch.func":
        together(draws[:1])
        return when_ready(together, rounds, ready)
    alone(rates[0], draws[:1])
    return when_ready(lambda: [alone(rate) for rate in rates], rounds, ready)


def _lstm_rows(recurrent: torch.Tensor, hidden: Any, cell: Any, driven: torch.Tensor) -> tuple:
    outputs = []
    for row in driven:
        i, f, g, o = (row + hidden @ recurrent).chunk(4, -1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return torch.stack(outputs), hidden, cell


def _written_out_lstm(work: dict) -> Callable:
    """Neither torch.compile nor torch.func takes the fused layer."""
    inputs, targets = _tensor(work["inputs"]), _tensor(work["targets"])
    rows = torch.compile(_lstm_rows) if work["way"] == "torch.compile" else _lstm_rows

    def loss(parameters: Any, _: Any) -> torch.Tensor:
        weights, size = parameters["lstm"]["params"]["weights"], len(parameters["head"])
        driven, outputs = inputs @ weights[: -size - 1] + weights[-size - 1], []
        state = [0 * driven[0, :, :size] for _ in range(2)]
        for part in driven.split(COMPILED_ROWS):
            output, *state = rows(weights[-size:], *state, part)
            outputs.append(output)
        return ((torch.cat(outputs) @ parameters["head"] - targets) ** 2).mean()

    return loss


def plain_lstm(work: dict, rates: np.ndarray, rounds: int, ready: Any) -> Timed:
    if work["way"] != "PyTorch":
        trained = _written_out_lstm(work), work["parameters"], range(work["steps"])
        return _trained(*trained, work["way"], rates, rounds, ready)
    inputs, targets = _tensor(work["inputs"]), _tensor(work["targets"])

    def train(rate: float) -> float:
        leaves = []
        layer = _lstm(work["parameters"]["lstm"]["params"]["weights"], leaves)
        head = _trainable(work["parameters"]["head"], leaves)

        def loss(_: Any) -> torch.Tensor:
            return functional.mse_loss(layer(inputs)[0] @ head, targets)

        list(_descend(leaves, rate, loss, range(work["steps"])))
        return loss(None).item()

    return each_candidate(train, rates, rounds, ready)


def search_trainer(work: dict) -> Callable:
    """`train(rate, dropout, every)` yields (step, validation loss) every so many steps."""
    torch.set_flush_denormal(True)
    names = ("inputs", "targets", "counted", "noise", "windows", "measured")
    inputs, targets, counted, noise, windows, measured = (_tensor(work[name]) for name in names)
    first, stretch = work["parameters"]["params"], int(work["stretch"])
    draws = list(zip(work["starts"][:, 0].tolist(), work["offsets"].tolist(), strict=True))

    def train(rate: float, dropout: float, every: int = len(draws)) -> Iterable[tuple[int, float]]:
        leaves = []
        layer = _lstm(first["lstm"]["weights"], leaves)
        dense, regression = (_trainable(first[name], leaves) for name in ("dense", "regression"))
        masks, width = (noise >= float(dropout)) / (1 - float(dropout)), len(dense["bias"])

        def loss(draw: tuple[int, int]) -> torch.Tensor:
            rows = slice(draw[0], draw[0] + stretch)
            keep = masks[draw[1] : draw[1] + stretch * width].view(stretch, width)
            outputs = layer(inputs[rows, None])[0][:, 0]
            changes = _dense(_dense(outputs, dense) * keep, regression)[:, 0]
            errors = functional.huber_loss(changes, targets[rows], reduction="none", delta=2.0)
            return (errors * counted[rows]).sum() / counted[rows].sum()

        for step in _descend(leaves, rate, loss, draws):
            if step % every == 0:
                with torch.no_grad():
                    changes = _dense(_dense(layer(windows)[0][-1], dense), regression)[:, 0]
                    errors = float(work["drift"]) + float(work["unit"]) * changes - measured
                    doubt = float(work["caution"]) / len(errors) * (errors + measured) ** 2
                yield step, float(work["scale"] * (errors**2 + doubt).nanmean().sqrt().item())

    return train


def search_candidates(work: dict, candidates: np.ndarray, rounds: int, ready: Any) -> Timed:
    train = search_trainer(work)
    return each_candidate(lambda candidate: next(train(*candidate))[1], candidates, rounds, ready)


def masked_network_trainer(work: dict) -> Callable:
    """Like `search_trainer`, for the network of `fleet_tuning`. It is cut to its size."""
    torch.set_flush_denormal(True)
    inputs, targets, batches, uniform, normal = (
        _tensor(work[name]) for name in ("inputs", "targets", "batches", "uniform", "normal")
    )
    held_inputs, held_targets = map(_tensor, work["validation"])

    def train(values: dict, every: int) -> Iterable[tuple[int, float]]:
        width, window, rate = values["width"], values["window"], values["dropout"]
        first, second, last = (_tensor(layer) for layer in work["layers"])
        cut = first[: window + 1, :width], second[:width, :width], last[:width]
        leaves = [(layer / len(layer) ** 0.5).requires_grad_() for layer in cut]
        masks = (uniform[..., :width] >= rate) / (1 - rate)

        def error(rows: torch.Tensor, measured: torch.Tensor, keep: Any) -> torch.Tensor:
            hidden = ((rows @ leaves[0]).relu() @ leaves[1]).relu() * keep
            return functional.l1_loss(hidden @ leaves[2], measured)

        read, noise = inputs[:, : window + 1], values["noise"] * normal[..., : window + 1]
        decay = values["weight_decay"]
        optimiser = torch.optim.AdamW(leaves, 1.0, weight_decay=decay, fused=True)
        for step, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = values["learning_rate"] * (1 - step / len(batches))
            optimiser.zero_grad()
            at = step % len(masks)
            error(read[batch] + noise[at], targets[batch], masks[at]).backward()
            optimiser.step()
            if (step + 1) % every == 0:
                with torch.no_grad():
                    loss = error(held_inputs[:, : window + 1], held_targets, 1.0).item()
                yield step + 1, loss * work["unit"]

    return train


def _transformer_step(p: dict, work: dict, values: torch.Tensor, signal: torch.Tensor) -> tuple:
    layer, width = p["encoder"]["layer_0"], work["positions"].shape[1]
    tokens = _dense(torch.stack([values, signal], -1), p["encoder"]["embed"]) + work["positions"]
    earlier = signal.sum(-1, keepdim=True) > signal.cumsum(-1)
    query = (
        torch.einsum("bw,whd->bhd", tokens[:, -1], layer["query"]["kernel"])
        + layer["query"]["bias"]
    )
    probes = torch.einsum("bhd,whd->bhw", query / query.shape[-1] ** 0.5, layer["key"])
    weights = (probes @ tokens.mT).masked_fill(earlier[:, None], -1e9).softmax(-1)
    attended = torch.einsum("bhw,whd->bhd", weights @ tokens, layer["value"]).flatten(1)

    def norm(inputs: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(
            inputs, (width,), layer[name]["scale"], layer[name]["bias"], 1e-6
        )

    mixed = norm(tokens[:, -1] + _dense(attended, layer["mix"]), "attention_norm")
    widened = _dense(mixed, layer["widen"]).relu()
    encoded = norm(mixed + _dense(widened, layer["narrow"]), "output_norm")
    return _dense(encoded, p["change"])[:, 0], 4 * _dense(values / work["window"], p["jump"])[:, 0]


def transformers(work: dict, rates: np.ndarray, rounds: int, ready: Any) -> Timed:
    series = {name: _tensor(rows) for name, rows in work["series"].items()}
    work, window = {**work, "positions": _tensor(work["positions"])}, work["window"]
    network = (
        torch.compile(_transformer_step) if work["way"] == "torch.compile" else _transformer_step
    )

    def loss(parameters: Any, starts: torch.Tensor) -> torch.Tensor:
        at = starts[:, None] + torch.arange(window + work["rollout"])
        values, recovery, path = series["inputs"][at[:, :window]], series["recovery"][at], []
        for step in range(work["rollout"]):
            change, jump = network(parameters, work, values, recovery[:, step : step + window])
            jump = recovery[:, step + window] * JUMP_BOUND * (jump / JUMP_BOUND).tanh()
            path.append((1 - work["pull"]) * values[:, -1] + work["bound"] * change.tanh() + jump)
            values = torch.cat([values[:, 1:], path[-1][:, None]], 1)
        errors = (torch.stack(path, 1) - series["targets"][at[:, window:]]) ** 2
        counted = series["counted"][at[:, window:]]
        return (errors * counted).sum() / counted.sum()

    first, draws = work["parameters"]["params"], _tensor(work["starts"])
    return _trained(loss, first, draws, work["way"], rates, rounds, ready)

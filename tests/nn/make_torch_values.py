"""Remakes data/torch.npz: the outputs and gradients of PyTorch's layers, and the steps of its optimisers.

Run it with an interpreter that has PyTorch. Weights are stored in labgraph's order and layout.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
stored = {}
LENGTHS = [5, 2, 4]


def as_is(weight):
    return weight


def gru_order(weight):
    """PyTorch's gates are reset, update, candidate."""
    reset, update, candidate = weight.chunk(3)
    return torch.cat([update, reset, candidate])


def record(name, x, output, weights, **extras):
    """`weights` pairs each parameter with the function that gives it labgraph's layout."""
    direction = torch.randn(output.shape)
    (output * direction).sum().backward()
    values = {"x": x, "output": output, "direction": direction, **extras}
    if x.grad is not None:
        values["x_gradient"] = x.grad
    for number, (weight, arranged) in enumerate(weights):
        values |= {f"weight{number}": arranged(weight), f"gradient{number}": arranged(weight.grad)}
    stored.update({f"{name}/{key}": value.detach().numpy() for key, value in values.items()})


def data(*shape):
    return torch.randn(shape, requires_grad=True)


def plain(name, layer, x, around=as_is):
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    output = around(layer(around(x)))
    weights = [(p, torch.t if isinstance(layer, nn.Linear) else as_is) for p in layer.parameters()]
    buffers = {key: value for key, value in layer.named_buffers() if key.startswith("running")}
    record(name, x, output, weights, **buffers)


def recurrent(name, kind, packed=False, **options):
    layer, x, weights = kind(3, 4, batch_first=True, **options), data(3, 5, 3), []
    order = gru_order if kind is nn.GRU else as_is
    for kernel, recurrent_kernel, bias, recurrent_bias in layer.all_weights:
        weights += [(kernel, lambda w: order(w).T), (recurrent_kernel, lambda w: order(w).T), (bias, order)]
        if kind is nn.GRU:
            weights.append((recurrent_bias, order))
        else:
            nn.init.zeros_(recurrent_bias)
    if packed:
        output, _ = layer(pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False))
        record(name, x, pad_packed_sequence(output, batch_first=True)[0], weights)
    else:
        h, c = torch.randn(2, 1, 3, 4)
        output, _ = layer(x, (h, c) if kind is nn.LSTM else h)
        record(name, x, output, weights, h=h[0], c=c[0])


def steps(name, make, clip=None):
    weight = torch.linspace(-1, 2, 5).requires_grad_()
    optimizer = make([weight])
    for _ in range(6):
        optimizer.zero_grad()
        (weight**4 + torch.sin(3 * weight)).sum().backward()
        if clip:
            clip(weight)
        optimizer.step()
    stored[f"steps/{name}"] = weight.detach().numpy()


def swapped(x):
    return x.transpose(1, 2)


plain("dense", nn.Linear(3, 4), data(2, 5, 3))
plain("embedding", nn.Embedding(6, 3), torch.tensor([[1, 5, 1], [0, 2, 1]]))
plain("conv1d", nn.Conv1d(3, 2, 3, stride=2, padding=1), data(2, 8, 3), swapped)
plain("conv2d", nn.Conv2d(2, 3, (3, 2), stride=(2, 1), padding=1, dilation=(1, 2)), data(2, 2, 6, 5))
plain("conv_transpose2d", nn.ConvTranspose2d(2, 3, 3, 2, padding=1, output_padding=1), data(2, 2, 3, 4))
plain("max_pool2d", nn.MaxPool2d(3, 2), data(2, 2, 7, 6))
plain("up_sampling2d", nn.Upsample(scale_factor=(2, 3)), data(2, 2, 2, 2))
plain("layer_norm", nn.LayerNorm(4), data(2, 3, 4))
plain("batch_norm", nn.BatchNorm2d(3), data(4, 3, 2, 2))
recurrent("simple_rnn", nn.RNN)
recurrent("gru", nn.GRU)
recurrent("lstm", nn.LSTM)
recurrent("masked_bidirectional_lstm", nn.LSTM, packed=True, bidirectional=True)
recurrent("masked_bidirectional_gru", nn.GRU, packed=True, bidirectional=True)

steps("momentum", lambda w: torch.optim.SGD(w, 0.01, momentum=0.9))
steps("nesterov", lambda w: torch.optim.SGD(w, 0.01, momentum=0.9, nesterov=True))
steps("rmsprop", lambda w: torch.optim.RMSprop(w, 0.01, alpha=0.9, eps=0, momentum=0.5))
steps("adam", lambda w: torch.optim.Adam(w, 0.1, eps=0))
steps("adamw", lambda w: torch.optim.AdamW(w, 0.1, eps=0, weight_decay=0.3))
steps("clipvalue", lambda w: torch.optim.SGD(w, 0.1), lambda w: nn.utils.clip_grad_value_(w, 2))
steps("clipnorm", lambda w: torch.optim.SGD(w, 0.1), lambda w: nn.utils.clip_grad_norm_(w, 2))

np.savez_compressed(Path(__file__).parent / "data" / "torch.npz", **stored)

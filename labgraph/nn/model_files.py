"""`model.save`, `model.restore` and `nn.load`.

A `Sequential` of built-in layers is described by their settings, and any other model by its graph.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import labgraph.tensor as T
from labgraph import nn
from labgraph.graph.nodes import Variable
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.types import Array
from labgraph.nn import checkpoints, tensor_files
from labgraph.nn.graph_format import GraphWriter, Indescribable, plain, read_graph
from labgraph.nn.layers.base import Layer, mask_of, with_mask
from labgraph.nn.model import Model
from labgraph.nn.optimizers import OPTIMIZERS, Optimizer
from labgraph.nn.sequential import Sequential
from labgraph.nn.tensor_files import CheckpointError, Contents, FilePath
from labgraph.nn.weights import is_frozen, set_frozen
from labgraph.tensor.shared import Shared

Json = Any


def save_model(model: Model, path: FilePath) -> None:
    """Write all that is needed to predict with a model, and to go on training it."""
    if not model.outputs:
        raise ValueError("the model has no weights to save until it has seen data, or has an input_shape")
    variables = model.variables
    keys = dict(zip(variables, checkpoints.keys_for(variables), strict=True))
    state = _optimizer_state(model.optimizer, keys)
    arrays = checkpoints.values_of([*keys.values(), *state], [*variables, *state.values()])
    description = checkpoints.listing(list(keys.values()), variables) | {"epochs": model.epochs}
    description |= {"shuffle_seed": model.shuffle_seed, "example_shapes": model.example_shapes}
    description |= {"input": model.inputs[0].type[:2], "columns": model.columns}
    description |= {"guard": model.setup.options.get("guard", True)}
    if optimizer := model.optimizer:
        slots = {keys[v]: list(names) for v, names in optimizer.slots.items() if v in keys}
        description["optimizer"] = {
            "kind": type(optimizer).__name__,
            "settings": optimizer.settings,
            "slots": slots,
        }
    try:
        description |= _architecture(model, keys, arrays)
    except Indescribable as cause:
        description["needs_code"] = str(cause)
        warnings.warn(
            f"the model holds Python code ({cause}), so nn.load cannot make it again. The weights are "
            "saved: build the model and call model.restore(path).",
            stacklevel=4,
        )
    tensor_files.write(path, arrays, description)


@hide_frames
def load(path: FilePath) -> Model:
    """The model that `model.save` wrote, ready to predict or to go on training. No code is run from it."""
    contents = _read(path)
    description = contents.description
    if cause := description.get("needs_code"):
        raise CheckpointError(
            f"'{contents.path}' is of a model that holds Python code ({cause}). "
            "Build the model and call model.restore(path)"
        )
    try:
        model, keys = _sequential(description) if "layers" in description else _graph_model(contents)
    except (LookupError, TypeError, ValueError, AttributeError, Indescribable) as error:
        raise CheckpointError(
            f"'{contents.path}' describes a model that this labgraph cannot make: {error!r}"
        ) from None
    model.compile(guard=description.get("guard", True))
    _fill(model, contents, keys)
    return model


def restore_model(model: Model, path: FilePath) -> None:
    """Load a file into a model that the same code has made."""
    contents = _read(path)
    if isinstance(model, Sequential) and not model.inputs:
        model.attach(T.tensor("x", *contents.description["input"]))
    variables = model.variables
    _fill(model, contents, dict(zip(variables, checkpoints.matching_keys(contents, variables), strict=True)))


def _read(path: FilePath) -> Contents:
    contents = tensor_files.read(path)
    if "epochs" not in contents.description:
        raise CheckpointError(f"'{contents.path}' was written by lg.save, so load it with lg.restore")
    return contents


def _optimizer_state(optimizer: Optimizer | None, keys: Mapping[Shared, str]) -> dict[str, Shared]:
    if optimizer is None:
        return {}
    slots = {
        f"{key}/{name}": slot for v, key in keys.items() for name, slot in optimizer.slots.get(v, {}).items()
    }
    state = {"learning_rate": optimizer.rate, "iterations": optimizer.iterations, **slots}
    return {f"#optimizer/{key}": variable for key, variable in state.items()}


def _fill(model: Model, contents: Contents, keys: Mapping[Shared, str]) -> None:
    """Give a model the file's values, optimiser and history."""
    description = contents.description
    checkpoints.check_fit(contents, list(keys), list(keys.values()))
    optimizer = _optimizer_for(model, contents, keys)
    state = _optimizer_state(optimizer, keys)
    # A slot that the file lacks had not been used yet.
    unused = {key: np.zeros(slot.value.shape, slot.dtype) for key, slot in state.items()}
    contents = contents._replace(arrays=unused | contents.arrays)
    checkpoints.load_into(contents, [*keys, *state.values()], [*keys.values(), *state])
    model.compile(optimizer=optimizer)
    if model.setup.loss is None and "layers" in description:
        model.compile(**_decoded(description["setup"], ()))
    model.epochs, model.shuffle_seed = description["epochs"], description["shuffle_seed"]
    model.columns.update(description["columns"])
    model.example_shapes = list(map(tuple, description["example_shapes"]))


def _optimizer_for(model: Model, contents: Contents, keys: Mapping[Shared, str]) -> Optimizer | None:
    """The model's optimiser if it is of the file's kind, or else a new one, with the file's slots."""
    if (saved := contents.description.get("optimizer")) is None:
        return None
    kind, optimizer = saved["kind"], model.optimizer
    if optimizer is None or type(optimizer).__name__ != kind:
        if kind.lower() not in OPTIMIZERS:
            warnings.warn(
                f"the state of the optimiser in '{contents.path}' was not loaded, since {kind} is your own "
                f"class. To train on, call model.compile(optimizer={kind}(...)) and model.restore(path).",
                stacklevel=5,
            )
            return None
        optimizer = OPTIMIZERS[kind.lower()](**saved["settings"])
    for variable, key in keys.items():
        for name in saved["slots"].get(key, ()):
            optimizer.slot(variable, name)
    return optimizer


def _architecture(model: Model, keys: Mapping[Shared, str], arrays: dict[str, Array]) -> dict[str, Json]:
    if type(model) is Sequential and not model.setup.expressions:
        try:
            layers = _encoded(model.layers, _LayerEncoder())
        except Indescribable:
            pass  # Its graph may still be plain.
        else:
            return {
                "layers": layers,
                "keys": [keys[v] for v in model.shared_leaves()],
                "frozen": [key for v, key in keys.items() if is_frozen(v)],
                "setup": _setup(model, plain),
            }
    writer = GraphWriter(keys)

    def reference(variable: Any) -> Json:
        if not isinstance(variable, Variable):
            return plain(variable)
        mask = mask_of(variable)
        return {"variable": writer.add([variable, *([] if mask is None else [mask])])}

    inputs, outputs = dict(zip(model.layout.inputs, model.inputs, strict=True)), model.outputs
    named = dict(zip(model.layout.outputs, outputs, strict=True))
    ends = _encoded([inputs, named, list(model.updates.items())], reference)
    described = {
        "ends": ends,
        "packing": model.packing,
        "setup": _setup(model, reference),
        "graph": writer.records,
    }
    arrays |= writer.arrays
    return described


def _setup(model: Model, encode: Callable[[Any], Json]) -> Json:
    """The loss and the metrics, less those that are the user's own functions."""
    setup, names = model.setup, {measure: name for name, measure in nn.losses.LOSSES.items()}

    def known(value: Any) -> Json:
        try:
            return _encoded(value, lambda v: names[v] if callable(v) and v in names else encode(v))
        except Indescribable:
            return None

    metrics = {name: known(metric) for name, metric in setup.metrics.items() if known(metric)}
    return {
        "dict": {
            "loss": known(setup.loss),
            "loss_weights": known(setup.loss_weights),
            "metrics": {"dict": metrics},
        }
    }


def _encoded(value: Any, encode: Callable[[Any], Json]) -> Json:
    if isinstance(value, Mapping):
        return {"dict": {str(key): _encoded(item, encode) for key, item in value.items()}}
    return [_encoded(item, encode) for item in value] if isinstance(value, list | tuple) else encode(value)


def _decoded(value: Json, variables: Sequence[Variable]) -> Any:
    if isinstance(value, list):
        return [_decoded(item, variables) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return {key: _decoded(item, variables) for key, item in value["dict"].items()}
    if "variable" in value:
        variable, *mask = (variables[number] for number in value["variable"])
        return with_mask(variable, *mask or [None])
    arguments, keywords = _decoded(value["arguments"], variables)
    return _built_in_layers()[value["layer"]](*arguments, **keywords)


def _built_in_layers() -> dict[str, type[Layer]]:
    return {
        name: kind for name, kind in vars(nn).items() if isinstance(kind, type) and issubclass(kind, Layer)
    }


class _LayerEncoder:
    """Describes each built-in layer by the arguments that made it. One that is used twice has none."""

    def __init__(self) -> None:
        self._seen: set[Layer] = set()

    def __call__(self, value: Any) -> Json:
        if not isinstance(value, Layer):
            return plain(value)
        if value in self._seen or _built_in_layers().get(type(value).__name__) is not type(value):
            raise Indescribable(value.name)
        self._seen.add(value)
        arguments, keywords = value.arguments
        keywords = keywords | {"name": value.name, "trainable": value.trainable}
        keywords |= {"dtype": value.dtype} if "dtype" in keywords else {}
        return {"layer": type(value).__name__, "arguments": _encoded([arguments, keywords], self)}


def _sequential(description: Mapping[str, Json]) -> tuple[Model, dict[Shared, str]]:
    model = Sequential(_decoded(description["layers"], ()), name="sequential")
    model.attach(T.tensor("x", *description["input"]))
    keys = dict(zip(model.shared_leaves(), description["keys"], strict=True))
    names = dict(description["variables"])
    for variable, key in keys.items():
        variable.name = names[key]
        # A layer may have been thawed within a frozen one, which their settings do not tell.
        if "frozen" in description and variable.type.is_float:
            set_frozen([variable], key in description["frozen"])
    return model, keys


def _graph_model(contents: Contents) -> tuple[Model, dict[Shared, str]]:
    description = contents.description
    shared = {key: Shared(contents.arrays[key], name) for key, name in description["variables"]}
    variables = read_graph(description["graph"], shared, contents.arrays)
    inputs, outputs, updates = _decoded(description["ends"], variables)
    model = Model(inputs, outputs, updates=updates)
    model.packing = description["packing"]
    model.compile(**_decoded(description["setup"], variables))
    return model, {variable: key for key, variable in shared.items()}

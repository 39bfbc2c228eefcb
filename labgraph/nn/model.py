"""`Model`: a graph that can be fitted, evaluated, run on data and saved."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from labgraph.control.analysis import input_shapes
from labgraph.graph.nodes import Constant, Variable
from labgraph.graph.settings import config
from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.traversal import leaves
from labgraph.nn import fitting
from labgraph.nn.callbacks import Checkpoint, EarlyStopping
from labgraph.nn.checkpoints import by_age
from labgraph.nn.choices import as_list, bounded, count, unique
from labgraph.nn.data import Arrays, Batch, Layout, Stream, dataset
from labgraph.nn.history import History
from labgraph.nn.layers.base import mask_of, seed_sequence
from labgraph.nn.modes import in_mode
from labgraph.nn.objective import Objective, Setup, named_metrics
from labgraph.nn.optimizers import OPTIMIZERS, Optimizer
from labgraph.nn.summary import Summary, summarize
from labgraph.nn.tensor_files import FilePath
from labgraph.nn.weights import HasWeights, is_frozen, set_frozen, size_weights
from labgraph.runtime import session
from labgraph.runtime.functions import Function, function
from labgraph.runtime.monitor.progress import progress_bar
from labgraph.tensor.commit import Writers
from labgraph.tensor.shared import Shared

FUNCTION_OPTIONS = ("mode", "device", "guard", "profile")
_building = Writers()


def _named(group: Any, default: str) -> dict[str, Variable]:
    """Variables by their keys, or else by their own names."""
    listed = list(group.values()) if isinstance(group, Mapping) else as_list(group)
    if not listed or not all(isinstance(variable, Variable) for variable in listed):
        raise TypeError(f"a model's {default}s are a variable, or a list or dict of them, not {group!r:.60}")
    if isinstance(group, Mapping):
        return dict(group)
    named: dict[str, Variable] = {}
    for variable in listed:
        named[unique(variable.name or default, named)] = variable
    return named


def _is_same(old: Any, new: Any) -> bool:
    """Whether a setting is unchanged. Between variables, `==` would build a graph."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return list(old) == list(new) and all(map(_is_same, old.values(), new.values()))
    return old is new or (not isinstance(old, Variable) and not isinstance(new, Variable) and old == new)


def _surroundings() -> tuple[str, bool]:
    """What a function takes from the place where it is built."""
    cell = session.current_cell()
    return config.device, bool(cell and cell.profile)


class Model(HasWeights):
    """Any graph from `inputs` to `outputs`, each a variable or a list or dict of them, with the batch first.

    Training changes the graph's float shared variables, other than frozen ones and the targets of
    `updates`, which each training step also makes. `seed` decides the shuffling.
    """

    def __init__(self, inputs: Any, outputs: Any, *, updates: Any = None, seed: int | None = None) -> None:
        self._start(seed)
        self.updates: dict[Shared, Variable] = dict(updates or {})
        self._connect(inputs, outputs)

    def _start(self, seed: int | None) -> None:
        self.seed = seed
        self.inputs: list[Variable] = []
        self.outputs: list[Variable] = []
        self.updates = {}
        self.setup = Setup()
        self.columns: dict[str, list[str]] = {}
        self.epochs: list[dict[str, float]] = []
        self.example_shapes: list[tuple[int, ...]] = []
        self._compiled: dict[Any, Any] = {}

    def _connect(self, inputs: Any, outputs: Any) -> None:
        named_inputs, named_outputs = _named(inputs, "input"), _named(outputs, "output")
        ranks = [variable.ndim for variable in named_inputs.values()]
        self.layout = Layout(list(named_inputs), list(named_outputs), ranks, self.columns)
        self.packing = (
            "dict" if isinstance(outputs, Mapping) else "one" if isinstance(outputs, Variable) else "list"
        )
        # Last, since a model that has inputs counts as made, even if an interrupt came.
        self.inputs, self.outputs, self._compiled = [*named_inputs.values()], [*named_outputs.values()], {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": {}}

    @property
    def history(self) -> History:
        """Every finished epoch of every `fit`, also of one that an error or an interrupt ended."""
        return History(self.epochs)

    @property
    def optimizer(self) -> Optimizer | None:
        """The optimiser, once there is one."""
        return self.setup.optimizer

    @property
    def variables(self) -> list[Shared]:
        """Every shared variable of the graph, random state included, oldest first."""
        return by_age(self.shared_leaves())

    @property
    def weights(self) -> list[Shared]:
        """The float shared variables, oldest first."""
        return [variable for variable in self.variables if variable.type.is_float]

    @property
    def trainable(self) -> bool:
        """Set this to False to freeze every weight."""
        return not all(map(is_frozen, self.weights))

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        set_frozen(self.weights, not trainable)

    @cached_property
    def shuffle_seed(self) -> int:
        """With the number of an epoch, this decides the order of its samples."""
        return int(seed_sequence(self.seed).generate_state(1, np.uint64)[0])

    def shared_leaves(self) -> Iterator[Shared]:
        """The shared variables, in an order that follows from the graph alone."""
        if "leaves" not in self._compiled:
            roots = [*self.outputs, *self.setup.expressions, *self.updates, *self.updates.values()]
            found = leaves([*roots, *(mask for root in roots if (mask := mask_of(root)) is not None)])
            found += [
                v
                for leaf in found
                if isinstance(leaf, Constant)
                for v in getattr(leaf, "implied_updates", ())
            ]
            self._compiled["leaves"] = dict.fromkeys(leaf for leaf in found if isinstance(leaf, Shared))
        return iter(self._compiled["leaves"])

    def compile(
        self,
        *,
        loss: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        loss_weights: Any = None,
        **options: Any,
    ) -> None:
        """Say how to train, as `fit` also can. What is left out stays as it was.

        `loss` is a name or a function of `(prediction, target)`, or one for each output, or a variable.
        `metrics` is a list or dict of the same. `mode`, `device`, `guard` and `profile` go to `lg.function`.
        Naming the kind of optimiser that the model has already keeps that one, with its state.
        """
        if unknown := [name for name in options if name not in FUNCTION_OPTIONS]:
            raise TypeError(f"unexpected argument '{unknown[0]}'")
        if isinstance(optimizer, str) and optimizer.lower() in OPTIMIZERS:
            kind = OPTIMIZERS[optimizer.lower()]
            optimizer = self.optimizer if type(self.optimizer) is kind else kind()
        if optimizer is not None and not isinstance(optimizer, Optimizer):
            names = ", ".join(OPTIMIZERS)
            raise ValueError(
                f"optimizer must be such as nn.Adam(0.001), or one of {names}, not {optimizer!r}"
            )
        given = {"loss": loss, "optimizer": optimizer, "loss_weights": loss_weights}
        given |= {
            "metrics": None if metrics is None else named_metrics(metrics),
            "options": self.setup.options | options,
        }
        for name, value in given.items():
            if value is not None and not _is_same(getattr(self.setup, name), value):
                setattr(self.setup, name, value)
                self._compiled = {}

    @hide_frames
    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        epochs: int = 1,
        batch_size: int = 32,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        sample_weight: Any = None,
        steps_per_epoch: int | None = None,
        early_stopping: int | EarlyStopping | None = None,
        checkpoint: FilePath | Checkpoint | None = None,
        callbacks: Sequence[Any] = (),
        verbose: bool = True,
        **setup: Any,
    ) -> History:
        """Train for some more epochs, and give their history. Takes the arguments of `compile` too.

        `x` and `y` are arrays or pandas objects, or lists or dicts of them. Or `x` alone is an iterable of
        `(x, y)` batches, or a function that makes one. `validation_split` holds out the last samples.
        `early_stopping` is a patience in epochs, and `checkpoint` a file that is saved after each.
        """
        epochs, first = count(epochs, "epochs", 0), len(self.epochs)
        steps = None if steps_per_epoch is None else count(steps_per_epoch, "steps_per_epoch")
        self.compile(**setup)
        self.compile(optimizer=self.optimizer or "rmsprop")
        data = self._dataset(x, y, sample_weight, batch_size, steps)
        validation = None if validation_data is None else self._validation(validation_data, batch_size)
        if bounded(validation_split, "validation_split", 1):
            if validation is not None or not isinstance(data, Arrays):
                raise ValueError("validation_split needs arrays, and no validation_data beside it")
            data, validation = data.split(validation_split)
        if epochs > 1 and any(
            isinstance(s, Stream) and s.is_single_pass for s in (not steps and data, validation)
        ):
            raise ValueError(
                "an iterator can serve only one epoch: pass a list or a function that makes a new one, "
                "or for the training data give steps_per_epoch"
            )
        callbacks = list(callbacks)
        if checkpoint is not None:
            callbacks.append(checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint))
        if early_stopping is True:
            callbacks.append(EarlyStopping())
        elif early_stopping is not None and early_stopping is not False:
            is_made = isinstance(early_stopping, EarlyStopping)
            callbacks.append(
                early_stopping if is_made else EarlyStopping(count(early_stopping, "early_stopping", 0))
            )
        fitting.train(self, data, validation, epochs, shuffle, callbacks, verbose)
        return History(self.epochs[first:])

    @hide_frames
    def evaluate(
        self,
        x: Any,
        y: Any = None,
        *,
        batch_size: int = 128,
        sample_weight: Any = None,
        verbose: bool = False,
        **setup: Any,
    ) -> dict[str, float]:
        """The loss and each metric, by name, in inference. Settings given here hold for this call alone."""
        data = self._dataset(x, y, sample_weight, batch_size)
        self._meet(data.first)
        trial = copy.copy(self)
        trial.setup, trial._compiled = dataclasses.replace(self.setup), self._compiled
        trial.compile(**setup)
        trial.objective(data.first).check_values(data.samples)
        measures = fitting.evaluate(trial, data)
        if verbose:
            print(", ".join(f"{name}={value:.4g}" for name, value in measures.items()))
        return measures

    @hide_frames
    def predict(self, x: Any, *, batch_size: int = 128, verbose: bool = False) -> Any:
        """The outputs in inference, for arrays or an iterable of batches, arranged as `outputs` was."""
        data = dataset(self.layout, x, None, None, count(batch_size, "batch_size"))
        self._check(data.samples)
        predict = self.predictor(data.first)
        batches = data.batches(self.inputs)
        shown = progress_bar(" batches", data.steps, batches) if verbose else batches
        arrays = fitting.joined(predict(*arrays) for arrays in shown)
        if self.packing == "dict":
            return dict(zip(self.layout.outputs, arrays, strict=True))
        return arrays[0] if self.packing == "one" else arrays

    def summary(self, x: Any = None) -> Summary:
        """Print, and return, each layer's output shape and number of weights. `x` is example data."""
        if x is not None:
            self._meet(self.layout.batch(x))
        summary = summarize(self)
        print(summary)
        return summary

    @hide_frames
    def save(self, path: FilePath) -> None:
        """Write the model, its optimiser and its history for `nn.load`, atomically, as safetensors."""
        from labgraph.nn.model_files import save_model

        save_model(self, path)

    @hide_frames
    def restore(self, path: FilePath) -> None:
        """Load the weights, optimiser and history that `save` wrote into the same model, all or none."""
        from labgraph.nn.model_files import restore_model

        restore_model(self, path)

    def objective(self, batch: Batch) -> Objective:
        """The loss, and the functions `train` and `test`, for batches like this one."""
        self._meet(batch)
        kinds = [
            (a.ndim, a.dtype.kind in "iub", a.shape[1:2] == (1,), a.shape[-1] == 1 < a.ndim)
            for a in batch.targets
        ]
        frozen = tuple(map(is_frozen, self.shared_leaves()))
        key = tuple(kinds), tuple(array.ndim for array in batch.weights), frozen, _surroundings()
        if key not in self._compiled:
            self._compiled[key] = Objective(self, batch)
        return self._compiled[key]

    def predictor(self, batch: Batch) -> Function:
        """The function that `predict` calls for batches like this one."""
        self._meet(batch)
        key = "predict", _surroundings()
        if key not in self._compiled:
            outputs = in_mode(self.outputs, training=False)
            self._compiled[key] = function(self.inputs, outputs, name="predict", **self.setup.options)
        return self._compiled[key]

    def _meet(self, batch: Batch) -> None:
        # Threads that bring the first data together must not each make the weights.
        _building.exclusively(self._build, batch)

    def _build(self, batch: Batch) -> None:
        """Size the weights that have been waiting for data."""
        self.example_shapes = [tuple(array.shape) for array in batch.inputs]
        if waiting := [variable for variable in self.shared_leaves() if variable.deferred]:
            next(Arrays(batch.take(slice(1)), 1).batches(self.inputs))  # refuses data of the wrong rank
            shapes = dict(zip(self.inputs, self.example_shapes, strict=True))
            size_weights(waiting, input_shapes([*self.outputs, *self.setup.expressions], shapes))

    def _check(self, samples: Batch) -> None:
        """Refuse data that the model cannot read. Any graph finds that out only as it runs."""

    def _dataset(
        self, x: Any, y: Any, weights: Any, batch_size: int, steps: int | None = None
    ) -> Arrays | Stream:
        data = dataset(self.layout, x, y, weights, count(batch_size, "batch_size"), steps)
        if not len(data.first.inputs[0]):
            raise ValueError("there are no samples")
        self._check(data.samples)
        return data

    def _validation(self, data: Any, batch_size: int) -> Arrays | Stream:
        is_group = isinstance(data, list | tuple) and 1 <= len(data) <= 3 and not isinstance(data[-1], tuple)
        x, y, weights = (*data, None, None)[:3] if is_group else (data, None, None)
        return self._dataset(x, y, weights, batch_size)

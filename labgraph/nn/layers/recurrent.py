"""Recurrent layers. Each is one `scan` over a plainly written cell; the compiler does the rest."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

import labgraph.tensor as T
from labgraph.control import scan
from labgraph.graph.errors import GraphError
from labgraph.graph.nodes import Variable
from labgraph.nn.activations import activate, checked
from labgraph.nn.choices import as_list, bounded, count
from labgraph.nn.layers.base import Layer, mask_of, masked, with_mask
from labgraph.tensor.inputs import as_variable, describe

Step = Callable[..., tuple[Variable, Sequence[Variable]]]


class Recurrent(Layer):
    """Runs a step over (batch, time, features). A masked step keeps the state and repeats the output.

    Gives the last output, or with `return_sequences` every one; `return_state` adds each final state.
    `go_backwards` starts from the last step, and gives outputs in the order that they were made.
    """

    rank = 3
    expects = "(batch, time, features)"
    keeps_mask = False
    state_sizes: list[Any] | None = None

    def __init__(
        self,
        *,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.return_sequences, self.return_state = return_sequences, return_state
        self.go_backwards = go_backwards

    def stepper(self, x: Variable) -> tuple[Variable, Step]:
        """The sequence to read, and the function from its row and the states to an output and new states."""
        raise NotImplementedError

    def forward(self, x: Variable, initial_state: Any = None, go_backwards: bool | None = None) -> Any:
        backwards = self.go_backwards if go_backwards is None else go_backwards
        outputs, last, states = self.run(x, initial_state, backwards)
        mask = mask_of(x)
        if backwards:
            outputs, mask = outputs[:, ::-1], None if mask is None else mask[:, ::-1]
        result = with_mask(outputs, mask) if self.return_sequences else last
        return [result, *states] if self.return_state else result

    def run(
        self, x: Variable, initial_state: Any, backwards: bool
    ) -> tuple[Variable, Variable, list[Variable]]:
        """Every output in the order of the input, the output that was made last, and the final states."""
        mask, initial = mask_of(x), self._initial(x, initial_state)
        if mask is not None and mask.ndim != 2:
            raise GraphError(f"the mask for layer '{self.name}' must be (batch, time), not {describe(mask)}")
        x, cell = self.stepper(x)
        sequences = [x.swapaxes(0, 1), *([] if mask is None else [mask.T])]
        own_output = self._has_own_output(sequences[0], initial, cell)

        def step(x_t: Variable, *rest: Variable) -> list[Variable]:
            states = rest[len(sequences) - 1 :]
            for state, name in zip(states, self._state_names(len(states)), strict=True):
                state.name = name
            output, following = cell(x_t, *states)
            if mask is not None:
                pairs = zip(following, states, strict=True)
                following = [
                    T.switch(T.shape_padright(rest[0], new.ndim - 1), new, old) for new, old in pairs
                ]
            return [*following, *[output] * own_output]

        stacks = as_list(
            scan(step, sequences, [*initial, *[None] * own_output], reverse=backwards, name=self.name)[0]
        )
        outputs = stacks[-1] if own_output else stacks[0]
        if mask is not None and own_output:
            outputs = _held(outputs, sequences[1], backwards)
        end = 0 if backwards else -1
        return outputs.swapaxes(0, 1), outputs[end], [stack[end] for stack in stacks[: len(initial)]]

    def _has_own_output(self, sequence: Variable, initial: Sequence[Variable], cell: Step) -> bool:
        """Whether the output is other than the first state, which one trial of the cell shows.

        The trial is outside the loop, so the cell's layers can take their sizes from the data.
        """
        output, following = cell(sequence[0], *initial)
        return output is not following[0]

    def _state_names(self, number: int) -> list[str]:
        return ["h"] if number == 1 else [f"state_{position}" for position in range(number)]

    def _initial(self, x: Variable, given: Any) -> list[Variable]:
        sizes = self.state_sizes
        if given is None:
            if sizes is None:
                raise GraphError(
                    f"layer '{self.name}' does not know the size of its state",
                    fix="give it state_size=, or call it with initial_state=",
                )
            return [T.zeros((x.shape[0], *as_list(size)), x.type.dtype) for size in sizes]
        states = [as_variable(state) for state in as_list(given)]
        states = [s.astype(x.type.dtype) if s.type.is_float or sizes else s for s in states]
        if sizes is None:
            return states
        if len(states) != len(sizes):
            raise GraphError(
                f"layer '{self.name}' has {len(sizes)} state(s), but initial_state has {len(states)}"
            )
        # A state with no batch axis, such as a learned one, serves every sample.
        shapes = [as_list(size) for size in sizes]
        return [
            T.broadcast_to(T.specify_shape(s, [None] * (s.ndim - len(shape)) + shape), (x.shape[0], *shape))
            for s, shape in zip(states, shapes, strict=True)
        ]


def _held(outputs: Variable, mask: Variable, backwards: bool) -> Variable:
    """Each masked step takes the latest output that counted, or zeros before there is one."""

    def hold(output: Variable, counts: Variable, latest: Variable) -> Variable:
        return T.switch(T.shape_padright(counts, output.ndim - 1), output, latest)

    return scan(hold, [outputs, mask], T.zeros_like(outputs[0]), reverse=backwards)[0]


class RNN(Recurrent):
    """A recurrent layer around your own cell: a function or a `Layer`, called as `cell(x_t, *states)`.

    The cell returns its new state, a tuple of new states whose first is the output, or
    `(output, [new states])`. `state_size`, here or on the cell, is a number, or a list with a number or a
    shape for each state.
    """

    def __init__(self, cell: Callable[..., Any], state_size: Any = None, **options: Any) -> None:
        super().__init__(**options)
        if not callable(cell):
            raise TypeError(f"a cell is a function or a Layer, called as cell(x_t, *states), not {cell!r}")
        self.cell = cell
        sizes = getattr(cell, "state_size", None) if state_size is None else state_size
        self.state_sizes = None if sizes is None else as_list(sizes)

    def stepper(self, x: Variable) -> tuple[Variable, Step]:
        def step(x_t: Variable, *states: Variable) -> tuple[Variable, Sequence[Variable]]:
            results = as_list(self.cell(x_t, *states))
            following = results[1] if len(results) == 2 and isinstance(results[1], list | tuple) else results
            if len(following) != len(states):
                raise GraphError(
                    f"the cell of '{self.name}' takes {len(states)} state(s), and returns {len(following)}",
                    fix="return the new states, or (output, [new states])",
                )
            return results[0], following

        return x, step


class Gated(Recurrent):
    """A built-in cell. Its gates lie side by side in `kernel`, `recurrent_kernel` and `bias`.

    `dropout` and `recurrent_dropout` drop the same inputs and states at every step of a sequence.
    """

    gates: ClassVar[int]
    states: ClassVar[tuple[str, ...]] = ("h",)

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        *,
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.units, self.use_bias = count(units, "units"), use_bias
        self.activation, self.recurrent_activation = checked(activation), checked(recurrent_activation)
        self.kernel_initializer, self.recurrent_initializer = kernel_initializer, recurrent_initializer
        self.bias_initializer = bias_initializer
        self.dropout = bounded(dropout, "dropout", 1)
        self.recurrent_dropout = bounded(recurrent_dropout, "recurrent_dropout", 1)
        self.state_sizes = [self.units] * len(self.states)

    def build(self, input_size: int | None) -> None:
        width = self.gates * self.units
        self.kernel = self.add_weight("kernel", (input_size, width), self.kernel_initializer)
        self.recurrent_kernel = self.add_weight(
            "recurrent_kernel", (self.units, width), self.recurrent_initializer
        )
        self.bias = self.add_weight("bias", (width,), self._first_bias()) if self.use_bias else None

    def advance(self, from_input: Variable, from_state: Variable, *states: Variable) -> list[Variable]:
        """The next states, from the two products and the present states."""
        raise NotImplementedError

    def stepper(self, x: Variable) -> tuple[Variable, Step]:
        x = self.dropped(x, self.dropout, (x.shape[0], 1, x.shape[2]))
        kept = self.dropped(T.ones((x.shape[0], self.units), x.type.dtype), self.recurrent_dropout)

        def step(x_t: Variable, h: Variable, *others: Variable) -> tuple[Variable, Sequence[Variable]]:
            from_input = x_t @ self.kernel if self.bias is None else x_t @ self.kernel + self.bias
            from_state = (h * kept if self.recurrent_dropout else h) @ self.recurrent_kernel
            following = self.advance(from_input, from_state, h, *others)
            return following[0], following

        return x, step

    def _split(self, z: Variable) -> list[Variable]:
        return [z[:, gate * self.units : (gate + 1) * self.units] for gate in range(self.gates)]

    def _gate(self, z: Variable) -> Variable:
        return activate(self.recurrent_activation, z)

    def _first_bias(self) -> Any:
        return self.bias_initializer

    def _has_own_output(self, sequence: Variable, initial: Sequence[Variable], cell: Step) -> bool:
        return False

    def _state_names(self, number: int) -> list[str]:
        return list(self.states)


class SimpleRNN(Gated):
    """`h = activation(x_t @ kernel + bias + h @ recurrent_kernel)`."""

    gates = 1

    def advance(self, from_input: Variable, from_state: Variable, *states: Variable) -> list[Variable]:
        return [activate(self.activation, from_input + from_state)]


class GRU(Gated):
    """The gated recurrent unit. Its gates are update, reset and candidate; the reset follows the product."""

    gates = 3

    def build(self, input_size: int | None) -> None:
        super().build(input_size)
        shape = (self.gates * self.units,)
        self.recurrent_bias = self.add_weight("recurrent_bias", shape, "zeros") if self.use_bias else None

    def advance(self, from_input: Variable, from_state: Variable, *states: Variable) -> list[Variable]:
        from_state = from_state if self.recurrent_bias is None else from_state + self.recurrent_bias
        inputs, recurrents = self._split(from_input), self._split(from_state)
        update, reset = self._gate(inputs[0] + recurrents[0]), self._gate(inputs[1] + recurrents[1])
        candidate = activate(self.activation, inputs[2] + reset * recurrents[2])
        return [update * states[0] + (1 - update) * candidate]


class LSTM(Gated):
    """Long short-term memory, with states h and c. Its gates are input, forget, candidate and output.

    With `unit_forget_bias`, a bias that would start at zero starts at one for the forget gate.
    """

    gates = 4
    states = ("h", "c")

    def __init__(
        self, units: int, activation: Any = "tanh", *, unit_forget_bias: bool = True, **options: Any
    ) -> None:
        super().__init__(units, activation, **options)
        self.unit_forget_bias = unit_forget_bias

    def advance(self, from_input: Variable, from_state: Variable, *states: Variable) -> list[Variable]:
        write, forget, candidate, read = self._split(from_input + from_state)
        c = self._gate(forget) * states[1] + self._gate(write) * activate(self.activation, candidate)
        return [self._gate(read) * activate(self.activation, c), c]

    def _first_bias(self) -> Any:
        is_zero = isinstance(self.bias_initializer, str) and self.bias_initializer == "zeros"
        return (
            np.repeat([0, 1, 0, 0], self.units)
            if self.unit_forget_bias and is_zero
            else self.bias_initializer
        )


class Bidirectional(Layer):
    """A recurrent layer and a twin that runs the other way, merged by "concat" or "sum".

    Step t of both halves belongs to step t of the input, and is zero where that is masked.
    `initial_state` and `return_state` list the states of `layer`, then those of `backward_layer`.
    """

    rank = 3
    expects = Recurrent.expects
    keeps_mask = False

    def __init__(
        self,
        layer: Recurrent,
        merge_mode: str = "concat",
        backward_layer: Recurrent | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(layer, Recurrent):
            raise TypeError(f"Bidirectional takes a recurrent layer, such as nn.LSTM(8), not {layer!r}")
        if merge_mode not in ("concat", "sum"):
            raise ValueError(f"merge_mode must be 'concat' or 'sum', not {merge_mode!r}")
        super().__init__(**{"dtype": layer.dtype, **options})
        self.merge_mode, self.layer = merge_mode, layer
        self.backward_layer = backward_layer or _twin(layer)
        self.backward_layer.go_backwards = not layer.go_backwards
        self.backward_layer.return_sequences = layer.return_sequences
        self.backward_layer.return_state = layer.return_state

    def forward(self, x: Variable, initial_state: Any = None) -> Any:
        given = [] if initial_state is None else as_list(initial_state)
        starts = given[: len(given) // 2], given[len(given) // 2 :]
        halves, states = [], []
        for layer, start in zip((self.layer, self.backward_layer), starts, strict=True):
            half, *finals = as_list(layer(x, initial_state=start if given else None))
            halves.append(half[:, ::-1] if layer.return_sequences and layer.go_backwards else half)
            states += finals
        merged = T.concatenate(halves, axis=-1) if self.merge_mode == "concat" else halves[0] + halves[1]
        if self.layer.return_sequences:
            merged = with_mask(masked(merged, mask_of(x)), mask_of(x))
        return [merged, *states] if states else merged


def _twin(layer: Recurrent) -> Recurrent:
    """A layer with the same settings and weights of its own."""
    if layer.built or (isinstance(layer, RNN) and (not isinstance(layer.cell, Layer) or layer.cell.built)):
        raise ValueError(
            f"layer '{layer.name}' or its cell may have weights already, which the other direction would "
            "share. Give Bidirectional a backward_layer="
        )
    twin = copy.deepcopy(layer)
    twin.name, twin.seed = f"{layer.name}_backward", None if layer.seed is None else layer.seed + 2**32
    return twin

"""Theano's two random streams, with its arguments. The numbers are those of `T.RandomStreams`."""

from __future__ import annotations

from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.tensor.inputs import Value
from labgraph.tensor.lengths import as_lengths
from labgraph.tensor.shapes import broadcast_lengths
from labgraph.tensor.shared import Shared
from labgraph.theano import storage
from labgraph.theano.random_states import RandomState, passing_state

# The standard deviation of a standard normal that is cut off at -2 and 2.
_TRUNCATED_DEVIATION = 0.87962566103423978


def _size(size: Value, ndim: int | None, *parameters: Value) -> list[Variable] | None:
    """The lengths of a draw. Where one is -1, it is that of the parameters."""
    if size is None:
        return None
    if isinstance(size, Variable) and size.type.shape == (None,) and ndim is not None:
        size = T.specify_shape(size, [ndim])
    lengths = as_lengths(size, ndim)
    if ndim is not None and len(lengths) != ndim:
        raise ValueError(f"size has {len(lengths)} lengths, but ndim is {ndim}")
    if all(length.known != -1 for length in lengths):
        return lengths
    natural = broadcast_lengths(list(map(T.as_variable, parameters)))
    if any(length.known == -1 for length in lengths[: len(lengths) - len(natural)]):
        raise ValueError("a length of -1 needs a parameter that has that axis")
    return [
        natural[axis] if length.known == -1 else length for axis, length in enumerate(lengths, -len(lengths))
    ]


class RandomStreams:
    """`theano.tensor.shared_randomstreams.RandomStreams`."""

    state_class: type[Shared] = RandomState

    def __init__(self, seed: Any = None, use_cuda: Any = None) -> None:
        self.core = T.RandomStreams(seed)
        self.default_instance_seed = seed
        self.state_updates: list[tuple[Shared, Variable | None]] = []

    def seed(self, seed: Any = None) -> None:
        """Start every draw afresh, by default from the stream's first seed."""
        self.core.seed(self.default_instance_seed if seed is None else seed)

    def updates(self) -> list[tuple[Shared, Variable | None]]:
        """Each random state with its next value. Functions apply these unasked."""
        return list(self.state_updates)

    def __getitem__(self, item: Shared) -> Any:
        return item.get_value()

    def __setitem__(self, item: Shared, value: Any) -> None:
        item.set_value(value)

    def _noted(self, draw: Variable) -> Variable:
        """The draw, with the attributes by which Theano names its state."""
        state = self.core.states[-1]
        state.__class__ = self.state_class
        self.state_updates.append((state, state.default_update))
        vars(draw).update(rng=state, rstate=state, update=(state, state.default_update))
        return draw

    def uniform(
        self,
        size: Value = None,
        low: Value = 0.0,
        high: Value = 1.0,
        ndim: Any = None,
        dtype: Any = None,
        nstreams: Any = None,
        target: Any = None,
    ) -> Variable:
        """Uniform from `low` to `high`."""
        return self._noted(
            self.core.uniform(low=low, high=high, size=_size(size, ndim, low, high), dtype=dtype)
        )

    def normal(
        self,
        size: Value = None,
        avg: Value = 0.0,
        std: Value = 1.0,
        ndim: Any = None,
        dtype: Any = None,
        nstreams: Any = None,
        truncate: bool = False,
        target: Any = None,
    ) -> Variable:
        """Normal, and with `truncate` no further than two deviations from the mean."""
        draw = self.core.truncated_normal if truncate else self.core.normal
        return self._noted(draw(loc=avg, scale=std, size=_size(size, ndim, avg, std), dtype=dtype))

    def truncated_normal(
        self,
        size: Value,
        avg: Value = 0.0,
        std: Value = 1.0,
        ndim: Any = None,
        dtype: Any = None,
        nstreams: Any = None,
        target: Any = None,
    ) -> Variable:
        """A truncated normal whose own standard deviation is `std`."""
        return self.normal(size, avg, std / _TRUNCATED_DEVIATION, ndim, dtype, truncate=True)

    def binomial(
        self,
        size: Value = None,
        n: Value = 1,
        p: Value = 0.5,
        ndim: Any = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        prob: Value = None,
        target: Any = None,
    ) -> Variable:
        """The number of successes in `n` trials."""
        p = p if prob is None else prob
        return self._noted(self.core.binomial(n=n, p=p, size=_size(size, ndim, n, p), dtype=dtype))

    def random_integers(
        self, size: Value = None, low: Value = 0, high: Value = 1, ndim: Any = None, dtype: Any = "int64"
    ) -> Variable:
        """Integers from `low` to `high`, both included."""
        lengths = _size(size, ndim, low, high)
        return self._noted(self.core.integers(low=low, high=high, size=lengths, dtype=dtype, endpoint=True))

    def choice(
        self,
        size: Value = None,
        a: Value = 2,
        replace: bool = True,
        p: Value = None,
        ndim: Any = None,
        dtype: Any = "int64",
    ) -> Variable:
        """Integers below `a`, or elements of `a`."""
        p = None if isinstance(p, int | list | tuple) and not p else p
        return self._noted(self.core.choice(a=a, size=_size(size, ndim), replace=replace, p=p).astype(dtype))

    def poisson(
        self, size: Value = None, lam: Value = 1.0, ndim: Any = None, dtype: Any = "int64"
    ) -> Variable:
        """Poisson counts."""
        return self._noted(self.core.poisson(lam=lam, size=_size(size, ndim, lam), dtype=dtype))

    def permutation(
        self, size: Value = None, n: Value = 1, ndim: Any = None, dtype: Any = "int64"
    ) -> Variable:
        """Permutations of the integers below `n`, along a last axis after `size`."""
        keys = self.core.random(size=[*(_size(size, ndim) or ()), n], dtype="float64")
        return self._noted(T.argsort(keys).astype(dtype))

    def multinomial(
        self,
        size: Value = None,
        n: Value = 1,
        pvals: Value = (0.5, 0.5),
        ndim: Any = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> Variable:
        """How often each position on the last axis of `pvals` comes up in `n` draws."""
        lengths = _size(size, ndim, n, T.as_variable(pvals)[..., 0])
        return self._noted(self.core.multinomial(n=n, pvals=pvals, size=lengths, dtype=dtype))

    def shuffle_row_elements(self, input: Value) -> Variable:
        """The elements along the last axis in a random order, another for each row."""
        x = T.as_variable(input)
        return T.permute_row_elements(x, self.permutation(x.shape[:-1], x.shape[-1]))


class MRG_RandomStreams(RandomStreams):
    """`theano.sandbox.rng_mrg.MRG_RandomStreams`, whose `choice` draws for each row of `p`."""

    state_class = storage.Shared

    def __init__(self, seed: Any = 12345, use_cuda: Any = None) -> None:
        super().__init__(seed)

    @property
    def rstate(self) -> Any:
        """The seed of the draws that are yet to be made. Programs copy it to another stream."""
        return self.core.entropy

    @rstate.setter
    def rstate(self, entropy: Any) -> None:
        self.core.entropy = entropy

    def choice(
        self,
        size: Value = 1,
        a: Value = None,
        replace: bool = True,
        p: Value = None,
        ndim: Any = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> Variable:
        """For each row of the matrix `p`, `size` of its positions, drawn in proportion to their weights."""
        if a is not None or p is None or T.ndim(p) != 2:
            raise TypeError(
                "MRG_RandomStreams.choice takes a matrix p and no a: use T.RandomStreams().choice"
            )
        p = T.as_variable(p)
        if replace:
            picks = self.core.categorical(p=p, size=(size, p.shape[0])).T
        else:
            p = T.require(p, size <= p.shape[1], "cannot draw more than there are without replacement")
            picks = T.argsort(self.core.exponential(size=p.shape, dtype=p.dtype) / p)[:, :size]
        return self._noted(picks.astype(dtype))

    def multinomial_wo_replacement(
        self,
        size: Value = None,
        n: Value = 1,
        pvals: Value = None,
        ndim: Any = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> Variable:
        """`choice` without replacement."""
        return self.choice(n, replace=False, p=pvals, dtype=dtype)


def guess_n_streams(size: Any, warn: bool = False) -> int:
    """One: each element has a counter of its own, so `nstreams` changes nothing."""
    return 1


uniform, normal, binomial, random_integers, choice, poisson, permutation, multinomial = (
    passing_state(RandomStreams, name)
    for name in "uniform normal binomial random_integers choice poisson permutation multinomial".split()  # noqa: SIM905
)

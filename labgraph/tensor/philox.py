"""Philox4x32-10 (Salmon et al., 2011): random bits as a pure function of a key and a counter.

A random state is the uint64 vector (key, counter). The counter's 128 bits are an element's index and
the state's counter, which each call advances.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from labgraph.graph.nodes import Variable
from labgraph.tensor.elementwise import define
from labgraph.tensor.inputs import Value, constant
from labgraph.tensor.promotion import Precision, convert

ROUNDS = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
LOW = 0xFFFFFFFF
UINT64 = Precision("uint64")


def _block(key: Any, counter: Any, index: Any) -> Any:
    """The first half of Philox's output. Words are held in uint64 arrays or scalars, where products fit."""
    words = [index & LOW, index >> 32, counter & LOW, counter >> 32]
    keys = [key & LOW, key >> 32]
    for _ in range(ROUNDS):
        first, second = words[0] * MULTIPLIERS[0], words[2] * MULTIPLIERS[1]
        words = [
            (second >> 32) ^ words[1] ^ keys[0],
            second & LOW,
            (first >> 32) ^ words[3] ^ keys[1],
            first & LOW,
        ]
        keys = [(word + step) & LOW for word, step in zip(keys, KEY_STEPS, strict=True)]
    return words[0] | (words[1] << 32)


philox = define(
    "philox", "64 random bits from a uint64 key, counter and index.", _block, _block, domain="integer"
)


def random_bits(state: Variable, index: Value) -> Variable:
    """64 random bits for each non-negative int64 index."""
    return philox(state[0], state[1], convert(index, UINT64))


def advanced(state: Variable) -> Variable:
    """The state for the next call."""
    return state + constant(np.array([0, 1], "uint64"))


def state_for_step(state: Variable, step: Variable) -> Variable:
    """An independent state for each step of a loop. Its key comes from indices that no element has."""
    return philox(state[0], state[1], ~convert(step, UINT64)) * constant(np.array([1, 0], "uint64"))

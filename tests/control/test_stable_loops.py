"""Logarithms of probabilities stay finite when a loop or a branch lies between the two."""

import numpy as np
import pytest
from scipy.special import log_expit, log_softmax, logsumexp

import labgraph as lg
import labgraph.tensor as T
from labgraph.control import stabilize
from labgraph.control.scan_op import Scan
from labgraph.graph.traversal import toposort
from tests.support.differences import assert_cost_and_gradients

LOGITS = np.array([[0.0, 900], [1, 2], [-800, 3]])


def last_softmax(z):
    return lg.reduce(lambda row, _: T.softmax(row), z, T.zeros(2))[0]


def closed_over(z):
    p = T.softmax(z)
    return lg.map(lambda i: T.log(p[i, 0]), T.arange(3))[0]


def nested(z):
    p = T.softmax(z)
    return lg.map(lambda i: lg.map(lambda j: T.log(p[i, j]), T.arange(2))[0], T.arange(3))[0]


def in_second_sequence(z):
    return lg.map(lambda row, p: T.nnet.binary_crossentropy(p, 0.25) + row, [z, T.sigmoid(z)])[0]


CASES = {
    "final state": (lambda z: T.log(last_softmax(z)), lambda z: log_softmax(z[-1])),
    "sequence": (lambda z: lg.map(T.log, T.softmax(z))[0], lambda z: log_softmax(z, 1)),
    "closure": (closed_over, lambda z: log_softmax(z, 1)[:, 0]),
    "nested": (nested, lambda z: log_softmax(z, 1)),
    "complement": (in_second_sequence, lambda z: z - 0.25 * log_expit(z) - 0.75 * log_expit(-z)),
    "branch": (
        lambda z: T.log(lg.ifelse(z[0, 0] < 1, [z, T.softmax(z)], [z, T.sigmoid(z)])[1]),
        lambda z: log_softmax(z, 1),
    ),
    "sum of sums": (lambda z: T.log(T.exp(z).sum(0).sum()), logsumexp),
}


@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(case, backend):
    symbolic, numeric = CASES[case]
    assert_cost_and_gradients(
        lambda z: symbolic(z).sum() / 1000, lambda z: numeric(z).sum() / 1000, [LOGITS], backend
    )


def test_with_no_steps_the_logarithm_is_that_of_the_initial_state(backend):
    z, start = T.dmatrix(), T.dvector()
    cost = T.log(lg.reduce(lambda row, _: T.softmax(row), z, start)[0]).sum()
    f = lg.function([z, start], [cost, lg.grad(cost, start)], **backend)
    np.testing.assert_allclose(np.hstack(f(LOGITS[:0], [0.5, 0.25])), [np.log(1 / 8), 2, 4])
    np.testing.assert_allclose(np.hstack(f(LOGITS, [0, 0])), [-803, 0, 0])


def test_the_gradient_and_the_value_share_one_step():
    z = T.dmatrix()
    (hs, ys), _ = lg.scan(lambda p, h: (h * T.log(p), h + 1), T.softmax(z), [T.ones(2), None])
    cost = hs.sum() + ys.sum()
    loops = [node.op for node in toposort(stabilize([cost, lg.grad(cost, z)])) if isinstance(node.op, Scan)]
    assert len({op.step.next_carries for op in loops if not op.reverse}) == 1

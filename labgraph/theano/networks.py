"""`theano.tensor.nnet`: the activations and losses, with Theano's arguments."""

from __future__ import annotations

import labgraph.tensor as T
from labgraph.autodiff import grad
from labgraph.graph.nodes import Variable
from labgraph.tensor import nnet, sparse
from labgraph.tensor.inputs import Value
from labgraph.theano.tensors import Respelled

categorical_crossentropy = Respelled(
    nnet.categorical_crossentropy, {"coding_dist": "output", "true_dist": "target"}
)
sigmoid_binary_crossentropy = Respelled(nnet.sigmoid_binary_crossentropy, {"output": "logits"})
confusion_matrix = Respelled(nnet.confusion_matrix, {"pred": "predicted"})


def relu(x: Value, alpha: Value = 0) -> Variable:
    """`x` where it is positive, else `alpha * x`. As in Theano, the slope at 0 is the mean of the two."""
    positive = T.maximum(x, 0)
    return positive if isinstance(alpha, int | float) and alpha == 0 else positive + alpha * T.minimum(x, 0)


def softmax(c: Value) -> Variable:
    """The softmax of each row. A vector is taken as a matrix of one row."""
    return T.softmax(T.atleast_2d(c))


def logsoftmax(c: Value) -> Variable:
    """The logarithm of `softmax`."""
    return T.log_softmax(T.atleast_2d(c))


def softmax_with_bias(x: Value, b: Value) -> Variable:
    """`softmax(x + b)`."""
    return softmax(T.add(x, b))


def softmax_grad(dy: Value, sm: Value) -> Variable:
    """The gradient of the logits, from that of their softmax and the softmax itself."""
    weighted = T.multiply(dy, sm)
    return weighted - weighted.sum(-1, keepdims=True) * sm


def crossentropy_softmax_1hot_with_bias_dx(dy: Value, sm: Variable, y_idx: Value) -> Variable:
    """The gradient of the logits, from that of each row's cross-entropy, the softmax and the labels."""
    return T.shape_padright(dy) * (sm - T.one_hot(_labels(y_idx, sm), sm.shape[1], sm.dtype))


def _labels(labels: Value, x: Variable) -> Variable:
    """Labels for the rows of `x`. These operations do not count negative ones from the end."""
    labels = T.cast(labels, "int64")
    return T.require(labels, (labels >= 0) & (labels < x.shape[1]), "a label is out of range")


def crossentropy_categorical_1hot_grad(g_y: Value, coding_dist: Value, true_one_of_n: Value) -> Variable:
    """The gradient of some distributions, from that of their cross-entropies against labels."""
    x = T.copy(coding_dist)
    return grad(None, x, known_grads={nnet.categorical_crossentropy(x, true_one_of_n): g_y})


def crossentropy_softmax_argmax_1hot_with_bias(x: Value, b: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy of `softmax(x + b)` against labels, that softmax, and each row's likeliest label."""
    logits = T.add(x, b)
    return [nnet.softmax_crossentropy(logits, _labels(y_idx, logits)), softmax(logits), T.argmax(logits, 1)]


def crossentropy_softmax_1hot_with_bias(x: Value, b: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy of `softmax(x + b)` against labels, and that softmax."""
    return crossentropy_softmax_argmax_1hot_with_bias(x, b, y_idx)[:2]


def crossentropy_softmax_1hot(x: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy of `softmax(x)` against labels, and that softmax."""
    return crossentropy_softmax_1hot_with_bias(x, 0, y_idx)


def crossentropy_softmax_max_and_argmax_1hot_with_bias(x: Value, b: Value, y_idx: Value) -> list[Variable]:
    """The cross-entropy, the softmax, and each row's largest probability and its label."""
    loss, probabilities, labels = crossentropy_softmax_argmax_1hot_with_bias(x, b, y_idx)
    return [loss, probabilities, T.max(probabilities, 1), labels]


def crossentropy_softmax_max_and_argmax_1hot(x: Value, y_idx: Value) -> list[Variable]:
    """The same with no bias."""
    return crossentropy_softmax_max_and_argmax_1hot_with_bias(x, 0, y_idx)


def prepend_scalar_to_each_row(value: Value, matrix: Variable) -> Variable:
    """A matrix with a first column added."""
    return T.pad(matrix, ((0, 0), (1, 0)), constant_values=value)


def sparse_block_gemv(o: Value, W: Value, h: Value, inputIdx: Value, outputIdx: Value) -> Variable:
    """`o` plus the chosen blocks of the product of `h` and `W`."""
    return o + sparse.block_dot(W, h, inputIdx, outputIdx)


def sparse_block_outer(o: Value, x: Value, y: Value, xIdx: Value, yIdx: Value, alpha: Value = 1) -> Variable:
    """`o` plus the outer products of blocks: the gradient of `sparse_block_gemv` for its weights."""
    weights = T.copy(o)
    return o + alpha * grad(None, weights, known_grads={sparse.block_dot(weights, x, xIdx, yIdx): y})


def sparse_block_dot(W: Value, h: Value, inputIdx: Value, b: Value, outputIdx: Value) -> Variable:
    """The chosen blocks of `h @ W + b`, for a batch or for one row."""
    if T.ndim(h) == 2:
        h, inputIdx, outputIdx = map(T.shape_padleft, (h, inputIdx, outputIdx))
    return sparse_block_gemv(T.take(b, outputIdx, 0), W, h, inputIdx, outputIdx)


def h_softmax(
    x: Value,
    batch_size: Value,
    n_outputs: Value,
    n_classes: Value,
    n_outputs_per_class: Value,
    W1: Value,
    b1: Value,
    W2: Value,
    b2: Value,
    target: Value = None,
) -> Variable:
    """The two-level softmax over `n_outputs`, or with `target` only those labels' probabilities."""
    probabilities = nnet.hierarchical_softmax(x, W1, b1, W2, b2, target)
    return probabilities[:, :n_outputs] if target is None else probabilities

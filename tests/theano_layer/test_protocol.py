"""Operations that users write in Theano's protocol."""

import pickle

import numpy as np
import pytest

import labgraph as lg
import labgraph.tensor as T
from labgraph.theano.absent import grad_undefined
from labgraph.theano.protocol import Apply, Op


class Margins(Op):
    """The scaled sums of a matrix's columns, as a row, and of its rows, as a column."""

    __props__ = ("scale",)

    def __init__(self, scale):
        self.scale = scale

    def make_node(self, x):
        return Apply(self, [x], [T.row(dtype=x.dtype), T.col(dtype=x.dtype)])

    def perform(self, node, inputs, output_storage):
        for axis, cell in enumerate(output_storage):
            cell[0] = (self.scale * inputs[0].sum(axis, keepdims=True)).astype(node.outputs[axis].dtype)

    def grad(self, inputs, output_gradients):
        return [self.scale * (output_gradients[0] + output_gradients[1])]

    def infer_shape(self, node, shapes):
        return [(1, shapes[0][1]), (shapes[0][0], 1)]


class Head(Op):
    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        inputs[0][1:] = 0
        output_storage[0][0] = inputs[0][:2]

    def grad(self, inputs, output_gradients):
        return [grad_undefined(self, 0, inputs[0])]


def test_a_row_and_a_column_in_a_loop(theano, backend):
    x = T.tensor3()
    products, _ = theano.map(lambda m: T.mul(*Margins(2)(m)), x)
    only_rows = Margins(3)(x[0])[0].sum()
    f = theano.function([x], [products, theano.grad(products.sum() + only_rows, x)], **backend)
    data = np.arange(12.0).reshape(2, 2, 3)
    values, gradient = f(data)
    np.testing.assert_allclose(values, 4 * data.sum(1, keepdims=True) * data.sum(2, keepdims=True))
    expected = 8 * data.sum((1, 2)) + [3, 0]
    np.testing.assert_allclose(gradient, np.broadcast_to(expected[:, None, None], data.shape))


def test_a_node_shows_the_users_operation_and_pickles(theano):
    x = T.matrix()
    row, column = Margins(2)(x)
    assert isinstance(row.owner.op, Margins) and isinstance(row.owner, theano.Apply)
    assert row.owner.op == Margins(2) != Margins(3) and row.owner.op.scale == 2
    assert pickle.loads(pickle.dumps(theano.function([x], column)))([[1, 2]]).tolist() == [[6]]


def test_infer_shape_lets_check_see_past_the_operation():
    x = T.matrix()
    row, _ = Margins(1)(x)
    assert lg.check(row @ x, shapes={x: (3, 3)}) == []
    assert [diagnostic.kind for diagnostic in lg.check(row @ x, shapes={x: (2, 3)})] == ["shape"]


def test_an_output_may_change_length_and_the_argument_is_safe(theano):
    x, data = T.tensor(shape=(3,)), np.array([1.0, 2, 3])
    assert theano.function([x], Head()(x) + 1)(data).tolist() == [2, 1]
    assert data.tolist() == [1, 2, 3]
    with pytest.raises(theano.gradient.NullTypeGradError, match="Head for input 0 is undefined"):
        theano.grad(Head()(x).sum(), x)


def test_a_result_of_the_wrong_type_is_an_error(theano):
    class Wrong(Op):
        itypes, otypes = [theano.tensor.dvector], [theano.tensor.dmatrix]

        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = inputs[0]

    with pytest.raises(TypeError, match=r"Wrong.perform returned float64 \(2,\)"):
        Wrong()(np.ones(2)).eval()
    with pytest.raises(TypeError, match="Wrong takes"):
        Wrong()(T.matrix())

"""Shared variables: borrowed arrays, containers, generic values and pickles."""

import copy
import io
import pickle
import sys
from types import ModuleType

import numpy as np
import pytest


def test_functions_see_a_write_to_a_borrowed_array(theano, backend):
    data = np.zeros(3)
    w = theano.shared(data, borrow=True)
    step = theano.function([], w.sum(), updates={w: w + 1}, **backend)
    data += 1
    assert step() == 3
    w.get_value(borrow=True)[0] = 10
    w.get_value()[1] = 100
    assert step() == 14
    w.container.storage[0][:] = 0
    assert step() == 0
    w.set_value(data, borrow=True)
    assert w.get_value(borrow=True) is data and step() == 3


def test_a_borrowed_write_survives_updates_by_rows(theano, T):
    table, row = theano.shared(np.zeros((1 << 14, 8))), T.lscalar()
    bump = theano.function([row], updates={table: T.inc_subtensor(table[row], 1)}, mode="FAST_COMPILE")
    expected = table.get_value()
    for call in range(6):
        bump(call)
        old = table.get_value(borrow=True)
        old[100 + call] = expected[100 + call] = expected[call] = 1
        bump(50)
        expected[50] += 1
        old[200] = 7
        del old
    np.testing.assert_array_equal(table.get_value(), expected)


def test_strict_and_downcasting_variables(theano):
    counter = theano.shared(np.int32(1), allow_downcast=True)
    counter.set_value(8.5)
    assert counter.get_value() == 8
    with pytest.raises(TypeError, match="strict"):
        theano.shared(np.ones(2, "float32"), strict=True).set_value(np.ones(2))
    theano.function([], updates={counter: 0.0})()
    assert counter.get_value() == 0


def test_functions_share_a_container_also_after_a_copy(theano, T):
    x, total = T.scalars("x", "total")
    add = theano.function([x, theano.In(total, value=0.0, update=total + x)], [])
    read = theano.function([theano.In(total, value=add.container[total])], total * 2)
    add(3)
    other_add, other_read = copy.deepcopy([add, read])
    other_add(1)
    apart = copy.copy(add)
    apart(100)
    assert [read(), other_read(), apart[total]] == [6, 8, 103]


def test_variables_that_hold_objects(theano, T):
    class Shout(theano.Op):
        def make_node(self, text, count):
            return theano.Apply(self, [text, count], [theano.generic()])

        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = inputs[0] + "!" * int(inputs[1])

    word, other, count = theano.shared("hi"), theano.generic(), T.lscalar()
    chosen = theano.ifelse.ifelse(count, word, other)
    f = theano.function([count, other], chosen, updates={word: Shout()(word, count + 1)})
    assert [f(1, None), f(0, ["a"]), word.get_value()] == ["hi", ["a"], "hi!!!"]


class Model:
    """Its weight refers back to it, and so to the function that updates the weight."""

    def __init__(self, theano):
        x = theano.tensor.vector()
        self.weight = theano.shared(np.ones(2), "W")
        self.weight.tag.model = self
        hidden = x * self.weight
        hidden.tag.role = "hidden"
        self.cost = (hidden**2).sum()
        self.train = theano.function(
            [x], self.cost, updates={self.weight: self.weight - theano.grad(self.cost, self.weight) / 4}
        )


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_whole_model_pickles_from_any_of_its_parts(theano, protocol):
    weight = pickle.loads(pickle.dumps(Model(theano).weight, protocol))
    assert weight.tag.model.train([1, 1]) == 2 and weight.get_value().tolist() == [0.5, 0.5]
    cost = pickle.loads(pickle.dumps(weight.tag.model.cost, protocol))
    assert "hidden" in [getattr(v.tag, "role", None) for v in theano.gof.graph.ancestors([cost])]


def test_a_zipped_pickle_names_its_arrays(theano):
    file, utilities = io.BytesIO(), theano.misc.pkl_utils
    utilities.dump([Model(theano), theano.shared(3, "W")], file)
    file.seek(0)
    assert [np.load(file)["W"].tolist(), utilities.load(file)[1].get_value()] == [[1, 1], 3]
    assert utilities.load(file)[0].train([1, 2]) == 5


@pytest.mark.parametrize("protocol", [0, 2])
def test_a_shared_variable_that_theano_pickled_loads(theano, monkeypatch, protocol):
    with monkeypatch.context() as patch:

        def made(path, **attributes):
            module, _, name = f"theano.{path}".rpartition(".")
            patch.setitem(sys.modules, module, ModuleType(module))
            item = vars(sys.modules[module]).setdefault(name, type(name, (), {"__module__": module}))()
            vars(item).update(attributes)
            return item

        kind = made("tensor.type.TensorType", dtype="float32", broadcastable=(True, False), name=None)
        container = made("gof.link.Container", storage=[np.ones((1, 2), "float32")], type=kind)
        links = {"owner": None, "index": None, "tag": made("gof.utils.scratchpad", trace=[])}
        weight = made(
            "tensor.sharedvar.TensorSharedVariable", type=kind, name="W", container=container, **links
        )
        written = pickle.dumps(weight, protocol)
    loaded = pickle.loads(written)
    assert (loaded.name, loaded.broadcastable, (loaded * 2).eval().tolist()) == ("W", (True, False), [[2, 2]])

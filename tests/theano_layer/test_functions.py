"""`theano.function`, `scan`, gradients and graph walking, where Theano's meaning differs from labgraph's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import labgraph as lg


def test_inputs_with_defaults_names_and_updates(theano, T):
    x, step, total = T.dscalars("x", "step", "total")
    inputs = [x, theano.In(step, "rate", 2), theano.In(total, value=10, update=total + step * x)]
    f = theano.function(inputs, theano.Out(total, borrow=True))
    assert [f(1), f(1, rate=5), f(x=0)] == [10, 12, 17]
    f[total], f["rate"] = 0, 3
    twin = pickle.loads(pickle.dumps(f))
    assert [twin(1), twin(1), f[total]] == [0, 3, 0]
    with pytest.raises(TypeError, match="input 'x'"):
        f()


def test_unused_inputs(theano, T):
    x, y = T.vectors("xy")
    with pytest.raises(theano.compile.UnusedInputError, match="'y'"):
        theano.function([x, y], x * 2)
    with pytest.warns(lg.GraphWarning, match="'y'"):
        theano.function([x, y], x * 2, on_unused_input="warn")
    a, b = T.scalars("ab")
    assert theano.function([a, b], T.grad(a + b, a))(3, 4) == 1


def test_downcasting_truncates_only_when_asked(theano, T):
    i = T.ivector()
    assert theano.function([i], i, allow_input_downcast=True)([1.5]).tolist() == [1]
    with pytest.raises(TypeError, match="whole number"):
        theano.function([i], i)([1.5])


def test_a_copy_swaps_shared_variables(theano):
    first, second = theano.shared(0), theano.shared(10)
    f = theano.function([], first, updates={first: first + 1})
    g = f.copy(swap={first: second})
    assert [g(), g(), f.copy(delete_updates=True)(), first.get_value()] == [[10], [11], [0], 0]


def test_the_guard_is_on_unless_the_flag_says_otherwise(theano, T):
    w = theano.shared(0.0, "w")
    with pytest.raises(lg.NanGuardError):
        theano.function([], updates={w: T.log(w)})()
    with theano.change_flags(guard=False):
        theano.function([], updates={w: T.log(w)})()
    assert w.get_value() == -np.inf


def test_unequal_sequences_are_cut_to_the_shortest(theano, T, backend):
    a, b = T.vectors("ab")
    sequences = [{"input": a, "taps": [-1, 0]}, b]
    forwards, _ = theano.map(lambda p, q, r: (p + q) * r, sequences)
    backwards, _ = theano.scan(lambda p, r: p * r, [a, b], go_backwards=True)
    f = theano.function([a, b], [forwards, backwards, T.grad(forwards.sum(), b)], **backend)
    results = f([1, 2, 3], [1, 10, 100, 1000])
    assert [r.tolist() for r in results] == [[3, 50], [3000, 200, 10], [3, 5, 0, 0]]


def test_updates_add_up(theano):
    a, b = theano.shared(0), theano.shared(0)
    updates = theano.scan(lambda: {a: a + 2}, n_steps=3)[1] + [(b, b + 1)]
    theano.function([], updates=updates)()
    assert (a.get_value(), b.get_value()) == (6, 1)


def test_rop_and_lop_are_products_with_the_jacobian(theano, T):
    rng = np.random.default_rng(0)
    matrix, point, right, left = (rng.normal(size=shape) for shape in ((2, 3), 3, 3, 2))
    x = T.vector()
    y = T.tanh(matrix @ x)
    jacobian = (1 - np.tanh(matrix @ point)[:, None] ** 2) * matrix
    results = theano.function([x], [T.Rop(y, x, right), T.Lop(y, x, left)])(point)
    assert_allclose(results[0], jacobian @ right)
    assert_allclose(results[1], left @ jacobian)


def test_marks_on_gradients(theano, T):
    gradient, x, n = theano.gradient, T.scalar(), T.iscalar()
    costs = [gradient.grad_clip(x, -1, 1) ** 2, gradient.grad_scale(x, 3), x * gradient.zero_grad(x)]
    results = [T.grad(cost, x) for cost in costs] + [T.grad(x * n * n.astype("float64"), n)]
    assert theano.function([x, n], results)(5, 2) == [1, 3, 5, 20]
    assert T.grad(gradient.GradClip(-1, 2)(gradient.GradScale(3)(x)) * 10, x).eval({x: 0}) == 6
    with pytest.raises(gradient.DisconnectedInputError):
        T.grad(gradient.disconnected_grad(x), x)
    assert T.grad(x, [n], disconnected_inputs="ignore", return_disconnected="None") == [None]
    with pytest.raises(gradient.NullTypeGradError):
        T.grad(gradient.undefined_grad(x), x)


def test_verify_grad_tells_right_from_wrong(theano, T):
    point = [np.random.default_rng(0).normal(size=(2, 3))]
    theano.gradient.verify_grad(T.tanh, point)
    with pytest.raises(theano.gradient.GradientError, match="finite differences give"):
        theano.gradient.verify_grad(lambda x: theano.gradient.grad_scale(x, 1.01), point)


def test_types_and_broadcast_patterns(theano, T):
    x = T.TensorType("float32", (True, False))("x")
    assert x.type == T.frow and isinstance(x.type, T.TensorType)
    assert T.squeeze(x).ndim == 1 and T.squeeze(T.unbroadcast(x, 0)).ndim == 2
    assert T.patternbroadcast(x, (False, True)).broadcastable == (False, True)
    w = theano.shared(np.ones((1, 2)), broadcastable=(True, False))
    assert [isinstance(v, T.TensorVariable) for v in (x, x + 1, w, T.constant(1))] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(TypeError, match="shape"):
        w.set_value(np.ones((2, 2)))
    with pytest.raises(lg.GraphError, match="complex64"):
        theano.function([T.cvector()], [], on_unused_input="ignore")


def test_walking_and_cloning_keep_tags(theano, T):
    graph, (x, z), w = theano.gof.graph, T.vectors("xz"), theano.shared(2.0)

    def step(row):
        inner = row * w
        inner.tag.role = "inner"
        return inner

    hidden = theano.map(step, x)[0]
    hidden.tag.role = "hidden"
    cost = theano.clone(hidden.sum(), {x: z + 1})
    assert cost.eval({z: [1, 2]}) == 10
    assert {v for v in graph.inputs([cost]) if not isinstance(v, theano.Constant)} == {z, w}
    (loop,) = [n for n in graph.io_toposort([], [cost]) if isinstance(n.op, theano.scan_module.scan_op.Scan)]
    assert (loop.outputs[0].tag.role, loop.op.outputs[0].tag.role) == ("hidden", "inner")
    assert loop.outputs[0].get_parents()[0].get_parents() == list(loop.inputs)
    assert graph.is_same_graph(x * 2, z * 2, {x: z}) and not graph.is_same_graph(x * 2, x * 3)


def test_a_cloned_shared_variable_updates_the_original(theano, T, backend):
    average, x = theano.shared(np.zeros((1, 2)), broadcastable=(True, False)), T.matrix()
    running = theano.clone(average, share_inputs=False)
    running.default_update = (running + x.mean(0, keepdims=True)) / 2
    train = theano.function([x], x + 0 * running, **backend)
    for _ in range(3):
        train([[8, 16], [8, 0]])
    assert theano.function([], average, **backend)().tolist() == average.get_value().tolist() == [[7, 7]]


def test_a_library_sees_no_python_name_but_a_message_does(theano, T):
    weights = theano.shared(0.0)
    assert weights.name is None and str(theano.shared(0.0, "W")) == "W"
    with pytest.raises(theano.gradient.DisconnectedInputError, match="does not use weights"):
        T.grad(T.scalar(), weights)


def test_op_from_graph_may_override_its_gradient(theano, T):
    x, y = T.vectors("xy")
    op = theano.OpFromGraph([x], [x * x], grad_overrides=lambda inputs, g: [g[0] * 7])
    values = theano.function([y], [op(y + 1), T.grad(op(y).sum(), y)])([1])
    assert [value.tolist() for value in values] == [[4], [7]]


def test_test_values(theano, T):
    with theano.change_flags(compute_test_value="raise"):
        x, bare = T.matrix("x"), T.matrix("bare")
        x.tag.test_value = np.ones((2, 3))
        sums, _ = theano.scan(lambda row, total: total + row, x, T.zeros_like(x[0]))
        assert T.grad(sums.sum(), x).tag.test_value.tolist() == [[2] * 3, [1] * 3]
        with pytest.raises(lg.GraphError, match=r"\(2, 3\)"):
            T.dot(x, x)
        with pytest.raises(AttributeError, match="bare has no test value"):
            x + bare
        assert bare not in [x]
        assert theano.function([x], sums[-1])([[1], [2]]) == 3
    assert not hasattr((x + bare).tag, "test_value")


def test_printing(theano, T, capsys, tmp_path):
    x = T.vector("x")
    y = theano.printing.Print("seen")(x + 2)
    theano.function([x], T.grad((y**2).sum(), x))([1])
    assert capsys.readouterr().out == "seen __str__ = [3.]\n"
    assert theano.pp(x * 2 + x) == "((x * TensorConstant{2}) + x)"
    assert "Print(" in theano.printing.debugprint(y, file="str")
    theano.printing.pydotprint(y, tmp_path / "graph.png")
    assert "<svg" in (tmp_path / "graph.svg").read_text()
    with pytest.raises(AssertionError, match="positive"):
        T.opt.Assert("positive")(x, x.min() > 0).eval({x: [0]})

"""The ways in which libraries such as Blocks and PyMC3 reach into graphs, modes and flags."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import labgraph as lg


def test_a_states_owner_has_the_initial_state(theano, T, backend):
    x, start, past = T.vector(), T.scalar(), T.vector()
    entries = [start, {"initial": past, "taps": [-2]}, None]
    (sums, echoes, _), _ = theano.scan(lambda a, total, old: (total + a, old * a, a), x, entries)
    assert isinstance(sums.owner.op, T.subtensor.Subtensor)
    wholes = [sums.owner.inputs[0], echoes.owner.inputs[0]]
    gradients = T.grad(wholes[0].sum() + sums.sum(), [start, wholes[0]])
    results = theano.function([x, start, past], [*wholes, *gradients], **backend)([1, 2, 3], 10, [4, 5])
    assert [r.tolist() for r in results] == [[10, 11, 13, 16], [4, 5, 4, 10, 12], 7, [1, 2, 2, 2]]


def test_that_slice_costs_a_function_nothing(theano, T):
    x, start = T.matrices("xs")
    sources = []
    for scan in (theano.scan, lg.scan):
        states, _ = scan(lambda row, h: T.tanh(row + h), x, start[0])
        f = theano.function([x, start], T.grad(states[-1].sum(), x))
        sources.append([node.op.label for node in f.maker.fgraph.toposort()])
    assert sources[0] == sources[1]


def test_a_state_that_the_cost_ignores_is_disconnected(theano, T):
    a, b, c = T.scalars("abc")
    (first, _, _), _ = theano.scan(lambda p, q, r: (q * 2, p + 1, p), outputs_info=[a, b, c], n_steps=2)
    assert theano.function([a, b, c], T.grad(first.sum(), [a, b]))(1, 1, 1) == [2, 2]
    with pytest.raises(theano.gradient.DisconnectedInputError):
        T.grad(first.sum(), c)


def test_unused_inputs_beside_a_gradient_or_a_loop(theano, T):
    x, passed, stray = T.vectors("x", "passed", "stray")
    doubled, _ = theano.map(lambda item, ignored: item * 2, x, passed)
    assert theano.function([x, passed], doubled)([1], []) == 2
    for output in (doubled, T.grad(doubled.sum(), x)):
        with pytest.raises(theano.compile.UnusedInputError, match="'stray'"):
            theano.function([x, passed, stray], output)


def test_a_known_gradient_replaces_what_flows_into_its_variable(theano, T):
    x = T.scalar()
    y = 2 * x
    z = y * 3
    results = [*T.grad(z + x, [x, y], known_grads={y: 10}), T.Lop([y, z], x, [10, 1])]
    assert theano.function([x], results, on_unused_input="ignore")(0) == [21, 10, 26]


def test_rop_uses_an_operations_own_rule_also_in_a_loop(theano, T):
    class Square(theano.Op):
        itypes = otypes = (T.dscalar,)

        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = inputs[0] ** 2

        def R_op(self, inputs, eval_points):
            return [2 * inputs[0] * eval_points[0]]

    x = T.dscalar()
    powers, _ = theano.scan(lambda before: Square()(before), outputs_info=x, n_steps=2)
    assert T.Rop(powers, x, 0.5).eval({x: 3}).tolist() == [3, 54]


def test_a_view_with_its_own_gradient_stays_native(theano, T):
    class Halved(theano.compile.ViewOp):
        def grad(self, inputs, output_gradients):
            return [output_gradients[0] / 2]

    @T.opt.register_canonicalize("fast_compile")
    @theano.gof.local_optimizer([Halved])
    def never_run(node):
        raise AssertionError

    T.opt.register_canonicalize(theano.gof.OpRemove(Halved()), name="halved")
    x = T.vector()
    y = Halved()(x) ** 2
    f = theano.function([x], [y, T.grad(y.sum(), x)])
    assert [r.tolist() for r in f([3])] == [[9], [3]] and f.compilations == 1


def test_a_subclass_of_variable_can_stand_for_an_expression(theano, T):
    class Probability(T.TensorVariable):
        def __init__(self, logit):
            super().__init__(logit.type, name="p")
            theano.Apply(theano.compile.view_op, inputs=[T.nnet.sigmoid(logit)], outputs=[self])

    x = T.scalar()
    assert str(Probability(x)) == "p" and T.log(Probability(x)).eval({x: -2000}) == -2000


def test_monitor_mode_shows_each_operation(theano, T):
    seen = []
    mode = theano.compile.MonitorMode(post_func=lambda i, node, fn: seen.append(fn.outputs[0][0].tolist()))
    x = T.scalar()
    assert theano.function([x], (x + 1) * x, mode=mode)(2) == 6 and seen == [3, 6]
    theano.scan(lambda before: before * x, outputs_info=x, n_steps=2, mode=mode)[0].eval({x: 3})
    assert seen[2:] == [9, 27]


def test_a_loose_clone_follows_the_new_dtype_and_keeps_test_values(theano, T):
    i, x = T.lvector(), T.dvector()
    i.tag.test_value = [1]
    with theano.change_flags(compute_test_value="raise"):
        twin = theano.clone((i + 1) * 2, {i: x}, strict=False)
    assert twin.tag.test_value == 4
    assert_allclose(twin.eval({x: [0.25]}), [2.5])


def test_a_library_sees_declared_names_and_keeps_variables_in_arrays(theano, T):
    library = {"__name__": "library", "theano": theano, "np": np}
    exec("def look(x): return x.name, np.atleast_1d(x)[0], np.sum([x, x]), x.astype(x.dtype)", library)
    inputs = T.vector()
    name, item, total, cast = library["look"](inputs)
    assert name is None and item is inputs is cast and total.eval({inputs: [2]}) == 4
    assert inputs.name == "inputs" and inputs.astype("float64") is not inputs


def test_another_object_may_take_over_an_operator(T):
    class Kernel:
        def __radd__(self, other):
            return "sum"

    assert T.vector() + Kernel() == "sum"
    with pytest.raises(TypeError, match="expected a variable"):
        T.vector() * "text"


def test_a_library_adds_a_flag(run):
    script = """
        import theano
        from theano.configparser import AddConfigVar, IntParam
        AddConfigVar("library.size", "A size.", IntParam(1))
        print(theano.config.library.size + 1)
    """
    assert run(script, THEANO_FLAGS="library.size=4").stdout == "5\n"


def test_the_cpu_stands_in_for_a_gpu_only_when_that_is_allowed(run):
    script = """
        import theano
        print(theano.config)
        theano.function([], [])()
    """
    flags = "device=gpu99"
    refused, allowed = (
        run(script, check=False, THEANO_FLAGS=f) for f in (flags, flags + ",force_device=False")
    )
    assert "device = gpu99" in refused.stdout and refused.returncode == 1
    assert "running on the CPU" in allowed.stderr and allowed.returncode == 0


def test_a_python_operation_after_a_loop_runs_once_for_cost_and_gradient(theano, T, backend):
    x, data, calls = T.vector(), T.vector(), []
    products, _ = theano.scan(lambda item, before: item * before, x, 1.0)
    cost = (theano.printing.Print(global_fn=lambda op, value: calls.append(value))(products) ** 2).sum()
    f = theano.function([data], [cost, T.grad(cost, x)], givens={x: data * 2}, **backend)
    assert [r.tolist() for r in f([1, 2])] == [68, [68, 32]] and len(calls) == 1


def test_a_default_update_applies_at_each_step(theano):
    count = theano.shared(0)
    count.default_update = count + 1
    counts, updates = theano.scan(lambda: count * 10, n_steps=3)
    assert theano.function([], counts, updates=updates)().tolist() == [0, 10, 20] and count.get_value() == 3


def test_an_input_whose_declared_shape_is_read_counts_as_used(theano, T):
    number, row = T.scalar(), T.row()
    assert theano.function([number, row], T.ones_like(number) + row.shape[0])(0, [[0]]) == 2


def test_map_variables_enters_a_loop(theano, T):
    x, scale = T.vector(), T.scalar()

    def step(item, total):
        result = total + item
        result.tag.replacement = total + scale * item
        return result

    sums, _ = theano.scan(step, x, 0.0)
    mapping = theano.scan_module.scan_utils.map_variables
    (scaled,) = mapping(lambda variable: getattr(variable.tag, "replacement", variable), [sums])
    assert scaled.eval({x: [1, 2], scale: 10}).tolist() == [10, 30]


def test_a_states_steps_can_be_watched(theano, T):
    x, weight = T.vector(), theano.shared(1.0)
    sums, _ = theano.scan(lambda item, total: total + item * weight, x, 0.0)
    train = theano.function([x], updates={weight: lg.watch(sums, "sums")[-1]})
    with lg.Monitor() as monitor:
        train([1, 2])
    assert monitor.history["sums/peak"].tolist() == [3]


def test_reshape_takes_theanos_arguments(T):
    x, lengths = T.arange(6), T.lvector()
    assert x.reshape(lengths, 2).eval({lengths: [3, 2]}).shape == (3, 2)
    assert x.reshape(shape=(2, 3), ndim=2).eval().shape == x.reshape(2, 3).eval().shape == (2, 3)

"""Theano's classes of operations, which programs call as `Softmax()(x)` or test a node against.

Making one gives a function on variables. Where labgraph has one operation for the job, `isinstance`
recognises that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import labgraph.tensor as T
from labgraph.control.ifelse import IfElse as CoreIfElse
from labgraph.control.ifelse import ifelse
from labgraph.graph.nodes import Variable
from labgraph.tensor import elementwise, exponentials, gathering, joins, linalg, products, shapes, slicing
from labgraph.tensor.inputs import Value
from labgraph.theano import matrices, networks, pools, tensors


class OperationClass:
    """Called with an operation's settings, it gives the function that applies the operation."""

    def __init__(self, make: Callable[..., Callable[..., Any]], *counterparts: type) -> None:
        self.make, self.counterparts = make, counterparts

    def __call__(self, *settings: Any, **named: Any) -> Callable[..., Any]:
        return self.make(*settings, **named)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.counterparts)


def _calling(function: Callable[..., Any], *counterparts: type) -> OperationClass:
    """The class whose settings are the function's arguments after the operands."""

    def make(*settings: Any, **named: Any) -> Callable[..., Any]:
        return lambda *operands: function(*operands, *settings, **named)

    return OperationClass(make, *counterparts)


def _ignoring_settings(function: Callable[..., Any], *counterparts: type) -> OperationClass:
    return OperationClass(lambda *settings, **named: function, *counterparts)


def _shuffle(input_broadcastable: Sequence[bool], new_order: Sequence[Any], inplace: bool = True) -> Any:
    return partial(T.dimshuffle, order=new_order)


def _write(inplace: bool = False, set_instead_of_inc: bool = False) -> Callable[..., Variable]:
    return lambda x, y, *key: tensors.inc_subtensor(T.getitem(x, key), y, inplace, set_instead_of_inc)


def _cumulative(x: Value, axis: int | None = None, mode: str = "add") -> Variable:
    return {"add": T.cumsum, "mul": T.cumprod}[mode](x, axis)


def _search(side: Any = "left") -> Callable[..., Variable]:
    return lambda x, v, sorter=None: tensors.searchsorted(x, v, side, sorter)


def _unique(
    return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, axis: None = None
) -> Callable[..., Any]:
    if axis is not None:
        raise NotImplementedError("labgraph does not provide Unique along an axis")

    def unique(x: Value, return_list: bool = False) -> Any:
        wanted = True, return_index, return_inverse, return_counts
        results = [result for result, want in zip(T.unique_all(T.flatten(x)), wanted, strict=True) if want]
        return results if return_list or len(results) > 1 else results[0]

    return unique


def _no_sparse(*settings: Any, **named: Any) -> NoReturn:
    raise NotImplementedError("labgraph does not provide sparse tensors")


def _choice(n_outs: int, as_view: bool = False, gpu: bool = False, name: str | None = None) -> Any:
    def choose(condition: Value, *values: Value) -> Any:
        results = ifelse(condition, values[:n_outs], values[n_outs:], name)
        return results[0] if n_outs == 1 else list(results)

    return choose


IfElse = OperationClass(_choice, CoreIfElse)
Elemwise = OperationClass(lambda scalar_op, *settings, **named: scalar_op, elementwise.Elementwise)
DimShuffle = OperationClass(_shuffle, shapes.DimShuffle)
Dot = _calling(T.dot, products.Contract)
Join = _ignoring_settings(T.join, joins.Concatenate)
Alloc = _calling(T.alloc, shapes.BroadcastTo)
Reshape = _calling(T.reshape, shapes.Reshape)
SpecifyShape = _calling(T.specify_shape, shapes.SpecifyShape)
Shape_i = _calling(T.size, shapes.Length)
MakeVector = _ignoring_settings(tensors.stack, shapes.MakeVector)
# Libraries import `theano.sparse` to ask whether a variable is sparse. None is.
SparseType = OperationClass(_no_sparse)
DeepCopyOp = ViewOp = CpuContiguous = _calling(T.copy)

Subtensor = OperationClass(lambda idx_list: partial(T.getitem, key=tuple(idx_list)), slicing.Slice)
AdvancedSubtensor = _ignoring_settings(tensors.advanced_subtensor, gathering.Gather)
AdvancedIncSubtensor = OperationClass(_write, gathering.Scatter)

CumOp, DiffOp, RepeatOp = _calling(_cumulative), _calling(T.diff), _calling(T.repeat)
Bartlett, FillDiagonal = _calling(T.bartlett), _calling(T.fill_diagonal)
SearchsortedOp, Unique = OperationClass(_search), OperationClass(_unique)

MatrixInverse, MatrixPinv, Det = _calling(linalg.inv), _calling(linalg.pinv), _calling(linalg.det)
Eigh, SVD, lstsq = _calling(linalg.eigh), _calling(linalg.svd), _calling(linalg.lstsq)
Cholesky, Expm = _calling(matrices.cholesky), _calling(linalg.expm)
TensorInv, TensorSolve = _calling(linalg.tensorinv), _calling(linalg.tensorsolve)
ExtractDiag, AllocDiag = _calling(T.diagonal), _calling(T.diag)

Softmax = _calling(networks.softmax, exponentials.Softmax)
LogSoftmax = _calling(networks.logsoftmax, exponentials.LogSoftmax)
SoftmaxWithBias, SoftmaxGrad = _calling(networks.softmax_with_bias), _calling(networks.softmax_grad)
CrossentropyCategorical1Hot = _calling(networks.categorical_crossentropy)
CrossentropySoftmaxArgmax1HotWithBias = _calling(networks.crossentropy_softmax_argmax_1hot_with_bias)
CrossentropySoftmax1HotWithBiasDx = _calling(networks.crossentropy_softmax_1hot_with_bias_dx)
AbstractBatchNormTrain = OperationClass(
    lambda axes=(0,): partial(networks.batch_normalization_train, axes=axes)
)
AbstractBatchNormInference = OperationClass(
    lambda axes=(0,): partial(networks.batch_normalization_test, axes=axes)
)
AbstractBatchNormTrainGrad = OperationClass(
    lambda axes=(0,): partial(networks.batch_normalization_grad, axes=axes)
)
Images2Neibs = OperationClass(lambda mode="valid": partial(pools.images2neibs, mode=mode))
Prepend_scalar_to_each_row = _calling(networks.prepend_scalar_to_each_row)

"""The table of Theano's classes of operations: for each, its function, its counterparts and its settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import labgraph.tensor as T
from labgraph.control.ifelse import IfElse as CoreIfElse
from labgraph.control.ifelse import ifelse
from labgraph.graph.nodes import Variable
from labgraph.tensor import (
    elementwise,
    exponentials,
    gathering,
    joins,
    linalg,
    products,
    reductions,
    shapes,
    slicing,
    sorting,
)
from labgraph.tensor.inputs import Value
from labgraph.theano import indexing, matrices, neighbours, networks, normalization, tensors
from labgraph.theano.operation import Operation, name_classes
from labgraph.theano.operation import operation_class as _class
from labgraph.theano.variables import patternbroadcast

_REDUCTIONS: dict[Callable[..., Variable], Callable[..., Variable]] = {
    T.add: T.sum,
    T.multiply: T.prod,
    T.maximum: T.max,
    T.minimum: T.min,
    T.bitwise_and: T.all,
    T.bitwise_or: T.any,
}


def _choose(condition: Value, *values: Value, n_outs: int, name: str | None) -> Any:
    return ifelse(condition, values[:n_outs], values[n_outs:], name)


def _reduce(x: Value, scalar_op: Any, axis: Any) -> Variable:
    x = T.as_variable(x)
    is_bitwise = scalar_op in (T.bitwise_and, T.bitwise_or) and x.dtype != "bool"
    if scalar_op not in _REDUCTIONS or is_bitwise:
        raise NotImplementedError(f"labgraph does not reduce {x.dtype} by {scalar_op}: use theano.reduce")
    return _REDUCTIONS[scalar_op](x, axis).astype(x.dtype)


def _write(x: Value, y: Value, *key: Any, set_instead_of_inc: bool) -> Variable:
    return indexing.inc_subtensor(T.getitem(x, key), y, set_instead_of_inc=set_instead_of_inc)


def _unique(x: Value, return_index: bool, return_inverse: bool, return_counts: bool, axis: Any) -> Any:
    values, first, inverse, counts = T.unique_all(x, axis)
    results = (values, first, inverse.flatten(), counts)
    wanted = (True, return_index, return_inverse, return_counts)
    return [result for result, want in zip(results, wanted, strict=True) if want]


def _top(x: Value, kth: Value, axis: int, idx_dtype: str, return_values: bool, return_indices: bool) -> Any:
    results = tensors.topk_and_argtopk(x, kth, axis, idx_dtype=idx_dtype)
    return [result for result, want in zip(results, (return_values, return_indices), strict=True) if want]


def _split(x: Value, axis: int, splits: Value, len_splits: int) -> Any:
    return T.split(x, splits, len_splits, axis)


def _embed(x: Value, offset: int, axis1: int, axis2: int) -> Variable:
    return T.moveaxis(T.diag_embed(x, offset), (-2, -1), (axis1, axis2))


def _cumulative(x: Value, axis: int | None, mode: str) -> Variable:
    return {"add": T.cumsum, "mul": T.cumprod}[mode](x, axis)


def _shuffle(x: Value, new_order: Any) -> Variable:
    return T.dimshuffle(x, new_order)


class Rebroadcast(Operation):
    """Declares, for each pair of an axis and a truth value, whether that axis has length 1."""

    defaults: ClassVar = {"axis": {}}

    def __init__(self, *axis: tuple[int, bool]) -> None:
        super().__init__(dict(axis))

    @staticmethod
    def function(x: Variable, axis: dict[int, bool]) -> Variable:
        return patternbroadcast(x, [axis.get(place, one) for place, one in enumerate(x.broadcastable)])


_TOTAL = {"axis": None, "dtype": None, "acc_dtype": None}
_DIAGONAL = {"offset": 0, "axis1": 0, "axis2": 1}
_ORDER = {"kind": "quicksort", "order": None}

IfElse = _class(_choose, CoreIfElse, n_outs=1, as_view=False, gpu=False, name=None)
Elemwise = _class(
    lambda *operands, scalar_op: scalar_op(*operands),
    elementwise.Elementwise,
    **dict.fromkeys(["scalar_op", "inplace_pattern", "name", "nfunc_spec", "openmp"]),
)
DimShuffle = _class(_shuffle, shapes.DimShuffle, input_broadcastable=(), new_order=(), inplace=True)
Dot, BatchedDot = _class(T.dot, products.Contract), _class(T.batched_dot)
Join = _class(tensors.join, joins.Concatenate, view=-1)
Split = _class(_split, len_splits=1)
Alloc = _class(T.alloc, shapes.BroadcastTo)
AllocEmpty = _class(lambda *shape, dtype: T.zeros(shape, dtype), dtype=None)
Reshape = _class(T.reshape, shapes.Reshape, ndim=None, name=None)
Flatten = _class(tensors.flatten, outdim=1)
Tile = _class(T.tile, ndim=None)
ARange, Eye, Tri = (_class(function, dtype=None) for function in (T.arange, T.eye, T.tri))
SpecifyShape = _class(T.specify_shape, shapes.SpecifyShape)
Shape = _class(T.shape)
Shape_i = _class(lambda x, i: T.size(x, i), shapes.Length, i=0)
MakeVector = _class(lambda *items, dtype: T.cast(list(items), dtype), shapes.MakeVector, dtype="int64")
DeepCopyOp, CpuContiguous, TensorFromScalar, ScalarFromTensor = (_class(T.copy) for _ in range(4))
Nonzero = _class(lambda x: T.nonzero(x, return_matrix=True), gathering.Nonzero)
Choose = _class(T.choose, mode="raise")
PermuteRowElements = _class(tensors.permute_row_elements)

CAReduce = _class(_reduce, reductions.Reduce, scalar_op=None, axis=None)
Sum, Prod = _class(T.sum, **_TOTAL), _class(T.prod, **_TOTAL, no_zeros_in_input=False)
Mean, All, Any_ = (_class(function, axis=None) for function in (T.mean, T.all, T.any))
MaxAndArgmax, Argmax = _class(T.max_and_argmax, axis=None), _class(T.argmax, reductions.ArgExtreme, axis=None)

Subtensor = _class(lambda x, idx_list: T.getitem(x, tuple(idx_list)), slicing.Slice, idx_list=())
AdvancedSubtensor = _class(indexing.advanced_subtensor, gathering.Gather, sparse_grad=False)
AdvancedIncSubtensor = _class(_write, gathering.Scatter, inplace=False, set_instead_of_inc=False)

SortOp, ArgSortOp = (
    _class(tensors.sort, sorting.Sort, **_ORDER),
    _class(tensors.argsort, sorting.ArgSort, **_ORDER),
)
TopKOp = _class(_top, axis=-1, sorted=True, idx_dtype="int64", return_values=True, return_indices=True)
SearchsortedOp = _class(lambda x, v, sorter=None, *, side: T.searchsorted(x, v, side, sorter), side="left")
Unique = _class(_unique, return_index=False, return_inverse=False, return_counts=False, axis=None)
CumOp = _class(_cumulative, reductions.Cumulative, axis=None, mode="add")
CumsumOp, CumprodOp, RepeatOp = (_class(function, axis=None) for function in (T.cumsum, T.cumprod, T.repeat))
DiffOp, Bartlett = _class(T.diff, n=1, axis=-1), _class(T.bartlett)
FillDiagonal, FillDiagonalOffset = _class(tensors.fill_diagonal), _class(T.fill_diagonal)
UnravelIndex = _class(T.unravel_index, ndim=None, order="C")
RavelMultiIndex = _class(
    lambda *x, mode, order: T.ravel_multi_index(x[:-1], x[-1], mode, order), mode="raise", order="C"
)

MatrixInverse, MatrixPinv, Det = _class(matrices.matrix_inverse), _class(linalg.pinv), _class(linalg.det)
Eig, Expm, lstsq = _class(linalg.eig), _class(linalg.expm), _class(linalg.lstsq)
Eigh, Eigvalsh = _class(linalg.eigh, UPLO="L"), _class(matrices.eigvalsh, lower=True)
SVD = _class(linalg.svd, full_matrices=True, compute_uv=True)
QRFull, QRIncomplete = _class(linalg.qr, mode="reduced"), _class(linalg.qr, mode="r")
Cholesky = _class(matrices.cholesky, lower=True, on_error="raise")
Solve = _class(matrices.solve, A_structure="general", lower=False, overwrite_A=False, overwrite_b=False)
TensorInv, TensorSolve = _class(linalg.tensorinv, ind=2), _class(linalg.tensorsolve, axes=None)
ExtractDiag, AllocDiag = _class(T.diagonal, **_DIAGONAL, view=False), _class(_embed, **_DIAGONAL)

Softmax = _class(networks.softmax, exponentials.Softmax)
LogSoftmax = _class(networks.logsoftmax, exponentials.LogSoftmax)
SoftmaxWithBias, SoftmaxGrad = _class(networks.softmax_with_bias), _class(networks.softmax_grad)
CrossentropyCategorical1Hot = _class(networks.categorical_crossentropy)
CrossentropyCategorical1HotGrad = _class(networks.crossentropy_categorical_1hot_grad)
CrossentropySoftmaxArgmax1HotWithBias = _class(networks.crossentropy_softmax_argmax_1hot_with_bias)
CrossentropySoftmax1HotWithBiasDx = _class(networks.crossentropy_softmax_1hot_with_bias_dx)
Prepend_scalar_to_each_row = _class(networks.prepend_scalar_to_each_row)
Prepend_scalar_constant_to_each_row = _class(
    lambda x, val: networks.prepend_scalar_to_each_row(val, x), val=0
)
SparseBlockGemv = _class(networks.sparse_block_gemv, inplace=False)
SparseBlockOuter = _class(networks.sparse_block_outer, inplace=False)
AbstractBatchNormTrain = _class(normalization.train_with_axes, axes=(0,))
AbstractBatchNormInference = _class(normalization.test_with_axes, axes=(0,))
AbstractBatchNormTrainGrad = _class(normalization.batch_normalization_grad, axes=(0,))
Images2Neibs = _class(neighbours.images2neibs, mode="valid")

name_classes(globals())

softmax_op, logsoftmax_op, make_vector = Softmax(), LogSoftmax(), MakeVector()
eig, matrix_inverse, pinv, det = Eig(), MatrixInverse(), MatrixPinv(), Det()
solve, solve_symmetric = Solve(), Solve("symmetric")
solve_lower_triangular, solve_upper_triangular = Solve("lower_triangular", True), Solve("upper_triangular")
prepend_0_to_each_row, prepend_1_to_each_row = map(Prepend_scalar_constant_to_each_row, (0, 1))

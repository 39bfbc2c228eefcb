"""`theano.sparse`, over `T.sparse`. A sparse variable stands for five dense ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import labgraph.tensor as T
from labgraph.graph.nodes import Variable
from labgraph.graph.types import Array
from labgraph.tensor import sparse
from labgraph.tensor.commit import assign
from labgraph.tensor.inputs import Value, dtype_name
from labgraph.tensor.shared import Shared
from labgraph.tensor.sparse import Sparse

enable_sparse = True
sparse_formats = ["csc", "csr"]


@dataclass(frozen=True)
class SparseType:
    """A dtype, and the format, "csr" or "csc", in which a function returns the matrix."""

    format: str
    dtype: str

    ndim = 2

    def __call__(self, name: str | None = None) -> SparseVariable:
        return SparseVariable(sparse.matrix(name, self.dtype), self.format, name)

    make_variable = __call__


class SparseVariable:
    """A symbolic sparse matrix."""

    ndim = 2
    __array_ufunc__ = None

    def __init__(self, core: Sparse, format: str, name: str | None = None) -> None:
        self.core, self.format, self.name, self.tag = core, format, name, SimpleNamespace()
        self.dtype, self.shape = core.data.dtype, T.stack([core.height, core.width])
        self.type, self.size = SparseType(format, self.dtype), core.data.size

    def with_data(self, data: Variable) -> SparseVariable:
        """The matrix with other values at the same positions."""
        return SparseVariable(self.core.with_data(data), self.format)

    def astype(self, dtype: Any) -> SparseVariable:
        """The matrix in another dtype."""
        return self.with_data(self.core.data.astype(dtype))

    def toarray(self) -> Variable:
        """The dense matrix."""
        return self.core.toarray()

    def sum(self, axis: int | None = None, sparse_grad: bool = False) -> Variable:
        """The dense sum of all the elements, or along an axis."""
        return self.core.sum(axis)

    def eval(self, inputs_to_values: Mapping[Any, Any] | None = None) -> Any:
        """The value, as a matrix of SciPy."""
        given = {
            part: array
            for x, value in (inputs_to_values or {}).items()
            for part, array in zip(parts_of(x), self.arguments_for(x, value), strict=True)
        }
        return self.assembled([part.eval(given) for part in self.core.parts])

    @staticmethod
    def arguments_for(x: Any, value: Any) -> list[Any]:
        """The value of each of an input's `parts_of`."""
        return sparse.arrays_of(value) if isinstance(x, SparseVariable) else [value]

    def assembled(self, arrays: Sequence[Array]) -> Any:
        """The matrix of SciPy, in this variable's format, whose parts have these values."""
        from scipy.sparse import coo_matrix

        data, rows, columns, height, width = arrays
        return coo_matrix((data, (rows, columns)), (int(height), int(width))).asformat(self.format)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        ranks = [None if isinstance(part, slice) else T.ndim(part) for part in (rows, columns)]
        if None not in ranks and any(ranks):
            raise NotImplementedError("a sparse matrix takes a vector of indices on only one axis")
        core = _selected(_selected(self.core, rows).T, columns).T
        return core.toarray()[0, 0] if ranks == [0, 0] else SparseVariable(core, self.format)

    def __neg__(self) -> SparseVariable:
        return self.with_data(-self.core.data)

    def __add__(self, other: Value) -> Any:
        if is_sparse(other):
            return SparseVariable(self.core + as_sparse_variable(other).core, self.format)
        return self.toarray() + other

    def __sub__(self, other: Value) -> Any:
        return self + -other

    def __rsub__(self, other: Value) -> Any:
        return -self + other

    def __mul__(self, other: Value) -> SparseVariable:
        if is_sparse(other):
            return SparseVariable(self.core * as_sparse_variable(other).core, self.format)
        return self.with_data(self.core.data * self.core.sample(other))

    __radd__, __rmul__ = __add__, __mul__

    @property
    def T(self) -> SparseVariable:
        """The transpose."""
        return SparseVariable(self.core.T, "csc" if self.format == "csr" else "csr")


class SparseTensorSharedVariable(SparseVariable):
    """A sparse matrix that keeps a value between calls."""

    def __init__(self, value: Any, name: str | None = None, *options: Any, **keywords: Any) -> None:
        self._stores = [Shared(array, name) for array in sparse.arrays_of(value)]
        super().__init__(Sparse(*self._stores), _format_of(value), name)

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value."""
        return self.assembled([store.get_value() for store in self._stores])

    def set_value(self, value: Any, borrow: bool = False) -> None:
        """Replace the value with a copy of another."""
        assign(self._stores, sparse.arrays_of(value.astype(self.dtype)))


def _selected(core: Sparse, part: Any) -> Sparse:
    if not isinstance(part, slice):
        return core.take_rows(T.atleast_1d(part))
    if part.step is not None:
        return core.take_rows(T.arange(core.height)[part])
    return core if part.start is None and part.stop is None else core.slice_rows(part.start, part.stop)


def parts_of(x: Any) -> list[Any]:
    """The dense variables that stand for a variable of either kind."""
    return x.core.parts if isinstance(x, SparseVariable) else [x]


def _format_of(value: Any) -> str:
    return "csc" if value.format == "csc" else "csr"


def is_sparse(x: Value) -> bool:
    """Whether a value is a sparse variable or a matrix of SciPy."""
    return isinstance(x, SparseVariable) or hasattr(x, "tocsr")


def as_sparse_variable(x: Value, name: str | None = None) -> SparseVariable:
    """A sparse variable as it is, or a constant for a matrix of SciPy."""
    return x if isinstance(x, SparseVariable) else SparseVariable(sparse.constant(x), _format_of(x), name)


def as_sparse_or_tensor_variable(x: Value, name: str | None = None) -> Any:
    """A variable of whichever kind suits the value."""
    return as_sparse_variable(x, name) if is_sparse(x) else T.as_variable(x)


def matrix(format: str, name: str | None = None, dtype: Any = None) -> SparseVariable:
    """An input."""
    return SparseType(format, dtype_name(dtype))(name)


def SparseFromDense(format: str) -> Callable[[Value], SparseVariable]:
    """The function that keeps the non-zero elements of a dense matrix."""
    return lambda x: SparseVariable(sparse.from_dense(x), format)


def CSM(format: str) -> Callable[..., SparseVariable]:
    """The function that makes a matrix from its `csm_properties`."""

    def build(data: Value, indices: Value, indptr: Value, shape: Value) -> SparseVariable:
        lines = T.searchsorted(indptr, T.arange(T.size(data)), "right") - 1
        rows, columns = (lines, indices) if format == "csr" else (indices, lines)
        return SparseVariable(sparse.from_coordinates(data, rows, columns, shape), format)

    return build


csr_matrix, csr_from_dense, CSR = partial(matrix, "csr"), SparseFromDense("csr"), CSM("csr")
csc_matrix, csc_from_dense, CSC = partial(matrix, "csc"), SparseFromDense("csc"), CSM("csc")
csr_fmatrix, csr_dmatrix, csc_fmatrix, csc_dmatrix = (
    SparseType(format, dtype) for format in ("csr", "csc") for dtype in ("float32", "float64")
)


def csm_properties(x: Value) -> list[Variable]:
    """The data, indices, index pointers and shape of the matrix's own format."""
    x = as_sparse_variable(x)
    core = x.core if x.format == "csr" else x.core.T
    order = T.argsort(core.rows * core.width + core.columns)
    pointers = T.searchsorted(core.rows[order], T.arange(core.height + 1))
    return [core.data[order], *(part.astype("int32") for part in (core.columns[order], pointers, x.shape))]


def _property(place: int) -> Callable[[Value], Variable]:
    return lambda x: csm_properties(x)[place]


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *arguments, **keywords: getattr(as_sparse_variable(x), name)(*arguments, **keywords)


def _structured(function: Callable[..., Variable]) -> Callable[..., SparseVariable]:
    def apply(x: Value, *others: Value) -> SparseVariable:
        """A function of the stored elements alone."""
        x = as_sparse_variable(x)
        return x.with_data(function(x.core.data, *map(x.core.sample, others)))

    return apply


csm_data, csm_indices, csm_indptr, csm_shape = map(_property, range(4))
dense_from_sparse, sp_sum, cast, neg = map(_method, ("toarray", "sum", "astype", "__neg__"))
sp_ones_like, structured_add, structured_pow = map(_structured, (T.ones_like, T.add, T.power))
structured_sigmoid, structured_exp, structured_log = map(_structured, (T.sigmoid, T.exp, T.log))
structured_minimum, structured_maximum = map(_structured, (T.minimum, T.maximum))
sin, tan, arcsin, arctan, sinh, tanh = map(_structured, (T.sin, T.tan, T.arcsin, T.arctan, T.sinh, T.tanh))
sqr, sqrt, log1p, expm1, sgn = map(_structured, (T.square, T.sqrt, T.log1p, T.expm1, T.sign))
ceil, floor, rint, trunc = map(_structured, (T.ceil, T.floor, T.rint, T.trunc))


def transpose(x: Value) -> SparseVariable:
    """The transpose."""
    return as_sparse_variable(x).T


def sp_zeros_like(x: Value) -> SparseVariable:
    """A matrix of that shape and dtype with nothing stored."""
    x = as_sparse_variable(x)
    return SparseVariable(Sparse(*(part[:0] if part.ndim else part for part in x.core.parts)), x.format)


def diag(x: Value) -> Variable:
    """The diagonal, as a dense vector."""
    core = as_sparse_variable(x).core
    return core.with_data(T.switch(T.equal(core.rows, core.columns), core.data, 0)).sum(1)[: core.width]


def square_diagonal(diag: Value) -> SparseVariable:
    """The matrix that has a vector on its diagonal."""
    places = T.arange(order := T.size(diag))
    return SparseVariable(Sparse(T.as_variable(diag), places, places, order, order), "csc")


def add(x: Value, y: Value) -> Any:
    """The sum, which is sparse only if both are."""
    return as_sparse_variable(x) + y if is_sparse(x) else as_sparse_variable(y) + x


def sub(x: Value, y: Value) -> Any:
    """The difference, which is sparse only if both are."""
    return add(x, -y)


def mul(x: Value, y: Value) -> SparseVariable:
    """The elementwise product."""
    return as_sparse_variable(x) * y if is_sparse(x) else as_sparse_variable(y) * x


def row_scale(x: Value, s: Value) -> SparseVariable:
    """Each row times its own factor."""
    return mul(x, T.shape_padright(s))


def dot(x: Value, y: Value) -> Variable:
    """The dense product of two operands, either of which may be sparse."""
    if is_sparse(x):
        return as_sparse_variable(x).core @ (dense_from_sparse(y) if is_sparse(y) else y)
    return as_sparse_variable(y).core.__rmatmul__(x) if is_sparse(y) else T.dot(x, y)


def _stacking(stack: Callable[[Sequence[Sparse]], Sparse]) -> Callable[..., SparseVariable]:
    def apply(blocks: Sequence[Value], format: str | None = None, dtype: Any = None) -> SparseVariable:
        """Matrices joined along an axis."""
        variables = list(map(as_sparse_variable, blocks))
        result = SparseVariable(stack([block.core for block in variables]), format or variables[0].format)
        return result if dtype is None else result.astype(dtype)

    return apply


hstack, vstack = _stacking(sparse.hstack), _stacking(sparse.vstack)

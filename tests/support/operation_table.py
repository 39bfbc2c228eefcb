"""Every operation, as an expression for labgraph.tensor and, after `|||` where it differs, one for NumPy."""

# ruff: noqa: E501

import numpy as np
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.special

_random = np.random.default_rng(11)
_square = _random.normal(size=(2, 3, 3))

OPERANDS = {
    "s": np.float64(0.7),
    "u": _random.normal(size=5),
    "v": _random.normal(size=5),
    "c": _random.normal(size=(3, 1)),
    "x": _random.normal(size=(3, 5)),
    "y": _random.normal(size=(3, 5)),
    "z": _random.normal(size=(5, 2)),
    "p": _random.uniform(0.1, 0.9, (3, 5)),
    "t": _random.normal(size=(2, 3, 5)),
    "w": _random.normal(size=(2, 5, 3)),
    "q": _random.normal(size=(2, 3, 2, 3)),
    "A": _square + 2 * np.eye(3),
    "S": _square @ _square.mT + np.eye(3),
    "line": _random.normal(size=(2, 2, 7)),
    "taps": _random.normal(size=(3, 2, 3)),
    "image": _random.normal(size=(2, 2, 5, 6)),
    "kernel": _random.normal(size=(4, 2, 3, 2)),
    "back": _random.normal(size=(2, 3, 2, 3)),
    "empty_rows": np.zeros((0, 5)),
    "n": np.int64(2),
    "i": np.array([2, 0, -1, 2]),
    "j": np.array([4, 1, 0, 4], "int32"),
    "k": _random.integers(0, 5, (3, 2)),
    "m": _random.random((3, 5)) < 0.5,
}


def written(x, key, value, add=False):
    """A copy of `x` with a value set or added at an index."""
    x = x.copy()
    np.add.at(x, key, value) if add else x.__setitem__(key, value)
    return x


def convolved(x, w, stride=1, pads=0, dilation=1, groups=1):
    """A convolution from SciPy's correlation of single channels."""
    rank = x.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    x = np.pad(x, [(0, 0), (0, 0), *np.broadcast_to(pads, (rank, 2))])
    spread = np.zeros((*w.shape[:2], *((np.array(w.shape[2:]) - 1) * dilation + 1)))
    spread[(..., *(slice(None, None, gap) for gap in dilation))] = w
    planes = [
        [
            scipy.signal.correlate(np.split(one, groups)[out * groups // len(w)], spread[out], "valid")[0]
            for out in range(len(w))
        ]
        for one in x
    ]
    return np.array(planes)[(..., *(slice(None, None, step) for step in stride))]


def adjoint(linear, shape, y):
    """The transpose of a linear function on arrays of that shape, applied to `y`."""
    basis = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.reshape([np.sum(linear(unit) * y) for unit in basis], shape)


def pooled(reduce, x, size, stride, pads=0):
    """A NaN-ignoring reduction of each window over the last two axes, with NaN as padding."""
    x = np.pad(x, [(0, 0), (0, 0), *np.broadcast_to(pads, (2, 2))], constant_values=np.nan)
    rows, columns = (range(0, x.shape[2 + a] - size[a] + 1, stride[a]) for a in (0, 1))
    cells = [[reduce(x[..., r : r + size[0], c : c + size[1]], (2, 3)) for c in columns] for r in rows]
    return np.moveaxis(np.array(cells), (0, 1), (2, 3))


REFERENCE = {**vars(scipy.special), **vars(np), "scipy": scipy, "at": np.s_, "i0": scipy.special.i0}
REFERENCE |= {function.__name__: function for function in (written, convolved, adjoint, pooled)}

TABLE = {
    "arithmetic": """
        x + u; 2 - x * c; x / p; 3 / p; -x; +x; abs(x); sign(x); x // p; x % p; fmod(x, p); square(x); sqrt(p)
        reciprocal(p); p ** x; x ** 2; x ** 3; x ** 4; x ** 1; p ** 0.5; p ** -1; p ** 1.7; 2 ** x; x ** 0; x ** n
        float_power(p, y); floor(3 * x); ceil(3 * x); trunc(3 * x); rint(3 * x); round(x, 1); copysign(x, y)
        round(3 * x, mode="half_away_from_zero") ||| trunc(3 * x + copysign(0.5, x))
        maximum(x, u); minimum(x, 0.1); fmax(x, y); fmin(x, c); clip(x, -p, p); clip(x, None, s); clip(x, 0.2, None)
        heaviside(x, s); deg2rad(x); rad2deg(x); nextafter(x, y); nan_to_num(x); divmod(x, p)[1]
        modf(3 * x)[0]; frexp(x)[0]; lcm(k, 6); gcd(i, j); bitwise_count(k); spacing(x); clip(x, a_min=0, a_max=s)
        add(x, y, u) ||| x + y + u; absorbing_multiply(x, y) ||| x * y
    """,
    "logic": """
        x < y; x <= u; x > 0; x >= c; k == 2; k != n; isnan(x); isinf(x); isfinite(x); signbit(x); isposinf(x)
        isneginf(x); logical_and(m, x); logical_or(m, x > 0); logical_xor(m, y > 0); logical_not(k); ~m; ~k; k & 6
        k | 1; k ^ n; k << n; k >> 1; m & (x > 0); where(m, x, u); isclose(x, y, 0.5); allclose(x, x); m + m; m * m
        1 - m; switch(k, 1.5, s) ||| where(k, 1.5, s); select([x > 1, x > 0], [y, u], 2.0); x.astype("int32")
        k / 2; k // 2; i % 3; i ** 3; k * s; bitcast(j, "uint32") ||| j.view("uint32")
    """,
    "transcendental": """
        exp(x); exp2(x); expm1(x); log(p); log2(p); log10(p); log1p(p); cbrt(x); sin(x); cos(x); tan(p); arcsin(p)
        arccos(p); arctan(x); sinh(x); cosh(x); tanh(x); arcsinh(x); arccosh(1 + p); arctanh(p); arctan2(x, y)
        hypot(x, y); logaddexp(x, y); logaddexp2(x, u); sinc(x); sinc(x / 50); ldexp(c, k); exp(k)
        sigmoid(x) ||| expit(x); softplus(x) ||| logaddexp(0, x); log_sigmoid(x) ||| log_expit(x); logit(p)
        relu(x) ||| maximum(x, 0); relu(x, s) ||| where(x > 0, x, s * x); log1mexp(-2 * p) ||| log(1 - exp(-2 * p))
    """,
    "special": """
        erf(x); erfc(x); erfcx(x); erfinv(p); erfcinv(p); gamma(3 * p); gammaln(5 * p); digamma(4 * p); ndtr(x)
        polygamma(1, 1 + p); erfcinv(p ** 60); erfcinv(p / 100); log_ndtr(30 * x); ndtri(p); xlogy(x, p); betaln(p, s)
    """,
    "reductions": """
        x.sum(); sum(t, (0, 2)); t.sum(-1, keepdims=True); sum(x, ()); m.sum(0); j.sum(); empty_rows.sum(0)
        prod(x); t.prod((0, 2)); x.prod(1); empty_rows.prod(0); t.max(); t.max((0, 1)); x.min(0, keepdims=True)
        k.max(1); m.any(0); m.all(); any(empty_rows, 0); x.mean(); t.mean((1, 2)); k.mean(0); x.var(1); t.std(0)
        var(x, 0, ddof=1); x.argmax(); x.argmin(0); t.argmax(1, keepdims=True); m.argmax(1); ptp(x, 1)
        x.cumsum(); x.cumsum(0); t.cumprod(-1); m.cumsum(1); average(x, 1, u * u); count_nonzero(k, 0); cov(x)
        nansum(where(m, nan, x), 1); nanmean(where(m, nan, x)); nanmax(where(m, nan, x)); nanmin(x, 0)
        nanvar(where(m, nan, x), ddof=1); nanstd(x, 1, keepdims=True); isin(k, j); isin(j, [[4], [7]])
        x.norm(2, 1) ||| linalg.norm(x, axis=1); x.norm(3) ||| linalg.norm(x.ravel(), 3); u.norm(1) ||| sum(abs(u))
        softmax(x) ||| softmax(x, -1); softmax(t, (0, 1)); log_softmax(x, 0); logsumexp(x); logsumexp(t, 1)
        logsumexp(x, 1, keepdims=True); logsumexp(empty_rows, 0)
    """,
    "sorting": """
        sort(x); sort(x, 0); sort(x, None); argsort(t, 1); argsort(k, 0, kind="stable"); searchsorted(sort(u), x)
        sort(u, descending=True) ||| sort(u)[::-1]; argsort(i, descending=True) ||| argsort(-i, kind="stable")
        median(x, 1); median(t); quantile(x, [0.1, 0.6], 0); percentile(x, 30); unique(k); top_k(x, 2)[0] ||| sort(x)[:, :-3:-1]
        argsort(where(m, nan, floor(x)), None, kind="stable"); argsort(m, kind="stable"); argsort(empty_rows, 0)
        bincount(j); bincount(j, u[:4], 7); repeat(x, k[:, 0], 0)
    """,
    "scipy": """
        j0(x); j1(x); jv(2, 3 * p); i0(x); i1(x); iv(1.5, p); gammainc(2.5, 3 * p); gammaincc(2, p)
        chi2sf(p, 3) ||| chdtrc(3, p); linalg.expm(A / 3) ||| scipy.linalg.expm(A / 3)
    """,
    "coordinates": """
        mgrid[:n, 1:4][1]; ogrid[:n, 1:7:2][1]; mgrid[0:1:0.25]; unravel_index(k, (3, n))[0]
        unravel_index(k, (n, 3), "F")[1]; ravel_multi_index([k, k // 2], (5, 3))
        ravel_multi_index([i, j], (n, 3), "wrap", "F"); ravel_multi_index([i, j], (n, 3), "clip")
        inverse_permutation(argsort(x)) ||| argsort(argsort(x)); permute_row_elements(x, argsort(u)) ||| x[:, argsort(u)]
        permute_row_elements(u, argsort(y), True) ||| u[argsort(argsort(y))]
    """,
    "signals": """
        convolve(u, v[:2]); convolve(u, v[:4], "same"); convolve(u[:2], v, "same"); convolve(u[:3], v, "valid")
        convolve(u, v, "valid"); convolve(i, j); interp(x, sort(u), v); interp(2 * s * y, sort(u), v, s, 9); interp(x, u[:1], v[:1])
        trapezoid(x); trapezoid(x, u); trapezoid(x, y, axis=0); trapezoid(t, dx=s); polyval(u, x); polyval(v, s); polyval([2, 0, 1], k)
    """,
    "images": """
        upsample_linear(u, 3, 0) ||| interp((arange(15) - 1) / 3, arange(5), u)
        upsample_linear(x) ||| scipy.ndimage.map_coordinates(x, mgrid[:6, :10] / 2, order=1, mode="nearest")
        local_conv2d(q, back[:1, :, :2, :2] * t[:, :1, :2, None, None, None]) ||| convolved(q, back[:1, :, :2, :2]) * t[:, :1, :2]
    """,
    "shapes": """
        x.T; t.mT; t.transpose(1, 2, 0); swapaxes(t, 0, -1); moveaxis(q, (0, 1), (-1, 0)); expand_dims(x, (0, -1))
        x.dimshuffle(1, "x", 0) ||| x.T[:, None]; c.dimshuffle(0) ||| c[:, 0]; squeeze(c, 1); t.reshape(-1, 3)
        t.reshape((t.shape[0], -1)); x.reshape(x.shape[::-1]); t.flatten(); t.flatten(2) ||| t.reshape(2, -1)
        broadcast_to(c, (2, 3, n)); broadcast_arrays(c, u)[0]; atleast_2d(u); atleast_3d(x); t.shape; t.size
        addbroadcast(c, 1) ||| c; specify_shape(x, (3, None)) ||| x; sum_to_shape(t, (3, 1)) ||| t.sum((0, 2))[:, None]
        zeros((n, 3)); ones(x.shape); full((2, n), s); full_like(x, 2); zeros_like(k); alloc(u, n, 5) ||| tile(u, (n, 1))
        arange(n); arange(7, n, -2); arange(n, 0); arange(0.5, 3, s); linspace(s, 3, 4); linspace(u, v, n, False)
        logspace(0, s, 3); eye(n, 4, 1); identity(n); tri(3, n, -1); one_hot(j, 5) ||| eye(5)[j]
        concatenate([x, y, c], 1); concatenate([u, i]); concatenate([x, empty_rows]); stack([x, y], -1); stack([s, 2])
        hstack([u, s]); vstack([u, x]); dstack([x, y]); column_stack([u, z]); append(x, u); split(t, 2)[1]
        split(u, [1, n])[2]; split(x, [n, 3], 2, axis=1)[1] ||| x[:, 2:]; array_split(u, 3)[1]
    """,
    "arranging": """
        tile(x, 2); tile(u, (n, 2)); repeat(x, n, 1); x.repeat(2); repeat(x, [1, 0, 3], 0); pad(x, 1)
        pad(x, ((0, n), (1, 0)), constant_values=s); pad(x, (1, 2), constant_values=((1, 2), (3, 4)))
        pad(x, (2, 4), "edge"); pad(x, 4, "wrap"); pad(x, (5, 1), "reflect"); pad(x, 4, "symmetric"); pad(c, 2, "reflect")
        roll(empty_rows, 1, 0); roll(x, 0, 1); pad(empty_rows, ((0, 0), (1, 2)), "edge")
        roll(x, 7); roll(x, -n, 1); roll(t, (1, 2), (0, 2)); flip(t, (0, 2)); fliplr(x); flipud(x); rot90(x)
        rot90(x, 3); diff(x, 2); diff(m, axis=0); kron(x, z); cross(w, c.T); meshgrid(u, i)[0]; choose(j[:1] % 2, [x, u])
        diag(u); diag(u, -2); diag(x); diag(x, n); diagonal(t, -1, 1, 2); trace(x); tril(t); triu(x, n); tril(u)
        fill_diagonal(x, s) ||| written(x, diag_indices(3), s); upsample2d(x, (2, 3)) ||| x.repeat(2, 0).repeat(3, 1)
        sliding_windows(x, 2) ||| lib.stride_tricks.sliding_window_view(x, 2, -1)
    """,
    "indexing": """
        x[1]; x[-1, n]; x[:, 1:-1]; x[::-1, ::2]; x[n:]; x[:, -9:n]; x[:, 4:0:-3]; x[5:]; x[:, ::n]; x[:, 3::-n]
        t[..., None, 0]; t[None, :, 1]; x[i]; x[:, j]; x[i, j]; x[[0, 0], 1:]; t[:, i, j]; t[0, :, j]; t[:, 0, j]
        q[:, i, :, i]; q[:, i[:, None], [0, 1]]; t[[1, 0], None, [0, 2]]; x[i, ::n]; x[[]]; take(x, k, 1)
        take(x, 9 * i, mode="wrap"); take(u, 3 * i, mode="clip"); take_along_axis(x, k, 1)
        set_subtensor(x[1:, ::2], c[1:]) ||| written(x, at[1:, ::2], c[1:]); inc_subtensor(x[n], u) ||| written(x, n, u, 1)
        set_subtensor(x[None, :, 0], s) ||| written(x, at[:, 0], s); set_subtensor(x[:, ::n], c) ||| written(x, at[:, ::2], c)
        inc_subtensor(x[i], u) ||| written(x, i, tile(u, (4, 1)), 1); inc_subtensor(x[i, j], u[1:]) ||| written(x, (i, j), u[1:], 1)
        set_subtensor(x[i, j], u[1:]) ||| written(x, (i, j), u[1:]); set_subtensor(x[i], z.T[i % 2]) ||| written(x, i, z.T[i % 2])
        set_subtensor(t[:, 1:, j], u[1:]) ||| written(t, at[:, 1:, j], u[1:]); inc_subtensor(t[1, :, j], c.T) ||| written(t, at[1, :, j], c.T, 1)
        set_subtensor(x[m], s) ||| where(m, s, x); inc_subtensor(x[m[:, 0]], u) ||| x + m[:, :1] * u
    """,
    "masks": """
        x[m]; t[:, m]; x[m[:, 1], 1:]; x[True]; x[n > 5]; nonzero(m)[1]; argwhere(m); flatnonzero(k); argwhere(t > 0); argwhere(empty_rows.T); where(m)[0]
        set_subtensor(x[m], y[m]) ||| where(m, y, x); inc_subtensor(t[:, m], s) ||| t + m * s; x.compress(m[0], 1)
    """,
    "products": """
        u @ v; x @ u; u @ z; x @ z; t @ z; t @ w; x @ w; t[:1] @ w; u @ w; k.T @ k; m @ m.T; empty_rows.T @ empty_rows
        dot(t, w); dot(x, u); dot(s, x); inner(x, t); vdot(x, y); outer(u, c); tensordot(t, x); tensordot(u, x, 0)
        tensordot(t, w, ([1, 2], [2, 1])); batched_dot(t, w) ||| t @ w; batched_dot(x, y) ||| sum(x * y, 1)
        batched_tensordot(t, w, ([1], [2])) ||| einsum("bij,bki->bjk", t, w); einsum("ij,jk", x, z); einsum("bii->bi", A)
        einsum("bii", A); einsum("...j,...j->...", t, x); einsum("ij->", x); einsum("ij,kl->lj", x, z); einsum("ji", x)
        einsum("bi,ij,bj->b", x, outer(u, v), y); einsum("ij,ij,j,jk->ki", x, y, u, z); einsum(",i->i", s, u)
    """,
    "linalg": """
        linalg.solve(A, t); linalg.solve(A[0], t); linalg.solve(A, c[:, 0]); linalg.inv(A); linalg.det(A)
        linalg.slogdet(A)[1]; linalg.slogdet(-A)[0]; linalg.cholesky(S); linalg.cholesky(S, upper=True)
        linalg.solve_triangular(A, x, lower=True) ||| linalg.solve(tril(A), x); linalg.trace(A)
        linalg.solve_triangular(A[0], x, "T", unit_diagonal=True) ||| scipy.linalg.solve_triangular(A[0], x, "T", unit_diagonal=True)
        linalg.cho_solve((linalg.cholesky(S), True), x) ||| linalg.solve(tril(S) + tril(S, -1).mT, x)
        linalg.matrix_power(A, 5); linalg.matrix_power(A, -2); linalg.matrix_power(A, 0); linalg.multi_dot([x, z, z.T])
        linalg.tensorinv(q + 3 * eye(6).reshape(2, 3, 2, 3)); linalg.tensorsolve(q, z[:3].T, (0, 1))
        linalg.norm(x); linalg.norm(x, 1); linalg.norm(t, inf, (1, 2), True); linalg.norm(x, -inf, 1)
    """,
    "decompositions": """
        linalg.eigvalsh(A); abs(linalg.eigh(A)[1]); linalg.eigh(A, "U")[0]; linalg.svdvals(t); linalg.pinv(x)
        abs(linalg.svd(t, False)[0]); abs(linalg.svd(t, False)[2]); abs(linalg.svd(z)[0][:, :2]); linalg.matrix_rank(x)
        square(linalg.svd(z)[0][:, 2:]).sum(1); linalg.qr(w)[0]; linalg.qr(w)[1]; linalg.qr(x)[0]; linalg.qr(t, "r")
        linalg.norm(x, "nuc"); linalg.norm(x, 2); linalg.lstsq(z, u)[0]; linalg.lstsq(z, x.T)[1]
        linalg.generalized_eigvalsh(A[0], S[0]) ||| scipy.linalg.eigvalsh(A[0], S[0])
    """,
    "convolution": """
        conv2d(image, kernel) ||| convolved(image, kernel)
        conv2d(image, kernel, padding="same") ||| convolved(image, kernel, 1, [(1, 1), (0, 1)])
        conv2d(image, kernel, 2, "same") ||| convolved(image, kernel, 2, [(1, 1), (0, 0)])
        conv2d(image, kernel, (3, 2), "full", (1, 2)) ||| convolved(image, kernel, (3, 2), 2, (1, 2))
        conv2d(image, kernel[:, :1], 2, 4, groups=2) ||| convolved(image, kernel[:, :1], 2, 4, groups=2)
        conv1d(line, taps, padding="causal", dilation=2) ||| convolved(line, taps, 1, (4, 0), 2)
        conv3d(image[None], back[None, :, :2]) ||| convolved(image[None], back[None, :, :2])
        conv_transpose2d(q, back.transpose(1, 0, 2, 3), 2, "same") ||| adjoint(lambda a: convolved(a, back.transpose(1, 0, 2, 3), 2, [(0, 0), (0, 1)]), (2, 2, 4, 6), q)
        conv_transpose1d(t, taps, 3, 1, output_padding=2) ||| adjoint(lambda a: convolved(a, taps, 3, 1), (2, 2, 15), t)
        conv_transpose1d(t, taps, 2, output_size=12) ||| adjoint(lambda a: convolved(a, taps, 2), (2, 2, 12), t)
    """,
    "pooling": """
        max_pool2d(image, 2) ||| pooled(nanmax, image, (2, 2), (2, 2))
        max_pool2d(image, (3, 2), (2, 1), "same") ||| pooled(nanmax, image, (3, 2), (2, 1), [(1, 1), (0, 1)])
        mean_pool2d(image, 2) ||| pooled(nanmean, image, (2, 2), (2, 2))
        mean_pool2d(image, 3, 2, 1) ||| pooled(nanmean, image, (3, 3), (2, 2), 1)
        mean_pool2d(image, 3, 2, 1, include_padding=True) ||| pooled(nansum, image, (3, 3), (2, 2), 1) / 9
        max_pool1d(x, 2) ||| x[:, :4].reshape(3, 2, 2).max(-1)
    """,
    "nnet": """
        nnet.elu(x, s) ||| where(x > 0, x, s * expm1(x)); nnet.selu(x) ||| 1.0507009873554805 * where(x > 0, x, 1.6732632423543772 * expm1(x))
        nnet.gelu(x) ||| x * ndtr(x); nnet.silu(x) ||| x * expit(x); nnet.mish(x) ||| x * tanh(log1p(exp(x)))
        nnet.softsign(x) ||| x / (1 + abs(x)); nnet.hard_sigmoid(3 * x) ||| clip(0.6 * x + 0.5, 0, 1)
        nnet.leaky_relu(x) ||| maximum(x, x / 100); nnet.huber_loss(x, y) ||| huber(1, x - y)
        nnet.layer_norm(x) ||| (x - x.mean(1, keepdims=True)) / sqrt(x.var(1, keepdims=True) + 1e-5)
        nnet.batch_norm(x, *nnet.moments(x), u, v) ||| (x - x.mean(0)) / sqrt(x.var(0) + 1e-5) * u + v
        nnet.binary_crossentropy(p, m) ||| -log(where(m, p, 1 - p))
        nnet.sigmoid_binary_crossentropy(x, p) ||| -p * log_expit(x) - (1 - p) * log_expit(-x)
        nnet.categorical_crossentropy(p, k[:, 0]) ||| -log(p[arange(3), k[:, 0]])
        nnet.categorical_crossentropy(p, y) ||| -sum(y * log(p), 1)
        nnet.softmax_crossentropy(x, k[:, 0]) ||| -log_softmax(x, 1)[arange(3), k[:, 0]]
        nnet.softmax_crossentropy(x, p, 0) ||| -sum(p * log_softmax(x, 0), 0)
    """,
}


def cases(family):
    """A family's (expression, reference) pairs."""
    entries = [entry.split("|||") for entry in TABLE[family].replace(";", "\n").splitlines() if entry.strip()]
    return [(entry[0].strip(), entry[-1].strip()) for entry in entries]

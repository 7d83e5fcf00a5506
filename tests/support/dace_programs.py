"""Programs of the PolyBench kind, as DaCe users write them. Run as plain Python, each is its own
NumPy reference."""

import dace
import numpy as np

M, N, K, T = (dace.symbol(name) for name in "MNKT")
single, double = dace.float32, dace.float64


@dace.program
def axpy(a: single, x: single[N], y: single[N]):
    for i in dace.map[0:N]:
        y[i] = a * x[i] + y[i]


@dace.program
def five_point(A: single[M, N], B: single[M, N]):
    B[1:-1, 1:-1] = 0.2 * (A[1:-1, 1:-1] + A[:-2, 1:-1] + A[2:, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:])


@dace.program
def gemm(alpha: single, beta: single, A: single[M, K], B: single[K, N], C: single[M, N]):
    C[:] = alpha * A @ B + beta * C


@dace.program
def two_products(A: single[M, K], B: single[K, N], C: single[N, M]):
    return A @ B @ C


@dace.program
def atax(A: single[M, N], x: single[N]):
    return (A @ x) @ A


@dace.program
def bicg(A: single[M, N], p: single[N], r: single[M]):
    return r @ A, A @ p


@dace.program
def mvt(A: single[N, N], x1: single[N], x2: single[N], y1: single[N], y2: single[N]):
    for i, j in dace.map[0:N, 0:N]:
        x1[i] += A[i, j] * y1[j]
    for i, j in dace.map[0:N, 0:N]:
        x2[i] += A[j, i] * y2[j]


@dace.program
def gesummv(alpha: double, beta: double, A: double[N, N], B: double[N, N], x: double[N]):
    return alpha * (A @ x) + beta * (B @ x)


@dace.program
def gemver(A: single[N, N], u: single[N], v: single[N], y: single[N], w: single[N]):
    for i, j in dace.map[0:N, 0:N]:
        A[i, j] += u[i] * v[j]
    w += A @ (y @ A)


@dace.program
def syrk(alpha: single, A: single[N, K], C: single[N, N]):
    for i in range(N):
        for k in range(K):
            for j in range(i + 1):
                C[i, j] = C[i, j] + alpha * A[i, k] * A[j, k]


@dace.program
def trmm(A: single[M, M], B: single[M, N]):
    for i in range(M):
        for k in range(i + 1, M):
            B[i, :] += A[k, i] * B[k, :]


@dace.program
def doitgen(A: single[M, K, N], C: single[N, N]):
    for r in range(M):
        A[r] = A[r] @ C


@dace.program
def jacobi_1d(A: double[N], B: double[N]):
    for _step in range(T):
        B[1:-1] = (A[:-2] + A[1:-1] + A[2:]) / 3
        A[1:-1] = (B[:-2] + B[1:-1] + B[2:]) / 3


@dace.program
def jacobi_2d(A: single[N, N], B: single[N, N]):
    for _step in range(T):
        for i, j in dace.map[1 : N - 1, 1 : N - 1]:
            B[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])
        A[1:-1, 1:-1] = B[1:-1, 1:-1]


@dace.program
def seidel(A: single[N, N]):
    for i in range(1, N - 1):
        for j in range(1, N - 1):
            A[i, j] = (A[i - 1, j] + A[i, j - 1] + A[i + 1, j] + A[i, j + 1]) / 4


@dace.program
def heat_3d(A: single[K, K, K], B: single[K, K, K]):
    for i, j, k in dace.map[1 : K - 1, 1 : K - 1, 1 : K - 1]:
        near = A[i - 1, j, k] + A[i + 1, j, k] + A[i, j - 1, k] + A[i, j + 1, k]
        B[i, j, k] = A[i, j, k] + 0.125 * (near + A[i, j, k - 1] + A[i, j, k + 1] - 6 * A[i, j, k])


@dace.program
def fdtd(ex: single[M, N], ey: single[M, N], hz: single[M, N]):
    for step in range(T):
        ey[0, :] = step
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


@dace.program
def trisolv(L: double[N, N], b: double[N], x: double[N]):
    for i in range(N):
        x[i] = b[i]
        for j in range(i):
            x[i] = x[i] - L[i, j] * x[j]
        x[i] = x[i] / L[i, i]


@dace.program
def lu(L: single[N, N]):
    for k in range(N):
        for i in range(k + 1, N):
            L[i, k] = L[i, k] / L[k, k]
            for j in range(k + 1, N):
                L[i, j] = L[i, j] - L[i, k] * L[k, j]


@dace.program
def cholesky(L: single[K, K]):
    for i in range(K):
        for j in range(i):
            for k in range(j):
                L[i, j] = L[i, j] - L[i, k] * L[j, k]
            L[i, j] = L[i, j] / L[j, j]
        for k in range(i):
            L[i, i] = L[i, i] - L[i, k] * L[i, k]
        L[i, i] = np.sqrt(L[i, i])


@dace.program
def covariance(data: single[M, N]):
    centred = data - np.sum(data, axis=0) / M
    return np.transpose(centred) @ centred / (M - 1)


@dace.program
def normalize(data: single[M, N]):
    lengths = np.sqrt(np.sum(data * data, axis=1))
    for i, j in dace.map[0:M, 0:N]:
        data[i, j] = abs(data[i, j]) / max(lengths[i], 0.5)


@dace.program
def floyd_warshall(path: dace.int32[N, N]):
    for k in range(N):
        for i in range(N):
            for j in range(N):
                path[i, j] = min(path[i, j], path[i, k] + path[k, j])


@dace.program
def back_substitute(L: single[N, N], x: single[N]):
    for i in range(N - 1, -1, -1):
        x[i] = x[i] / L[i, i]
        for j in range(i):
            x[j] = x[j] - L[j, i] * x[i]


@dace.program
def extremes(data: dace.int32[M, N]):
    return np.max(data, axis=1), np.min(data // 7 + data % 5, axis=0)


@dace.program
def softmax(data: single[M, N]):
    raised = np.exp(data - np.max(data))
    return raised / np.sum(raised)


@dace.program
def waves(x: double[N], y: double[N]):
    y[:] = np.sin(x) ** 2 + np.tanh(x) * np.log(1 + np.abs(y)) + np.floor(4 * x) + 2.0**x


@dace.program
def collatz(start: dace.int32[N], steps: dace.int32[N]):
    for i in range(N):
        value = dace.int64(abs(start[i]) + 1)
        steps[i] = 0
        while value != 1:
            if value % 2 == 0:  # noqa: SIM108 (DaCe has no such expression)
                value = value // 2
            else:
                value = 3 * value + 1
            steps[i] += 1


@dace.program
def spmv(columns: dace.int32[M, K], values: single[M, K], x: single[N], y: single[M]):
    for i in range(M):
        y[i] = 0
        for k in range(K):
            y[i] += values[i, k] * x[columns[i, k] % N]


@dace.program
def rotate(x: single[N], y: single[N]):
    for i in dace.map[0:N]:
        y[i] = x[(i - 3) % N]


SYMBOLS = {"M": 21, "N": 37, "K": 9, "T": 3}
IRREGULAR = [softmax, waves, collatz, spmv, rotate]
PROGRAMS = {each.f.__name__: each for each in globals().values() if isinstance(each, type(axpy))}
REGULAR = {name: each for name, each in PROGRAMS.items() if each not in IRREGULAR}


def inputs(program, symbols=SYMBOLS, seed=0):
    """Its arrays and scalars. A matrix named L is far from singular."""
    rng, values = np.random.default_rng(seed), {}
    for name, kind in program.f.__annotations__.items():
        shape = [int(dace.symbolic.evaluate(size, symbols)) for size in getattr(kind, "shape", ())]
        dtype = np.dtype(kind.dtype.type)
        values[name] = (rng.uniform(-1, 1, shape) * (1 if dtype.kind == "f" else 99)).astype(dtype)[
            ()
        ]
    if "L" in values:
        values["L"] += len(values["L"]) * np.eye(len(values["L"]), dtype=values["L"].dtype)
    if "path" in values:
        values["path"] = np.abs(values["path"])
    return values


def expected(program, values, symbols=SYMBOLS):
    """The arrays after a run as plain Python, and what that returned."""
    arrays = {name: value.copy() for name, value in values.items()}
    plain = type(program.f)(program.f.__code__, globals() | symbols)
    return arrays, plain(**arrays)


def assert_right(program, kernel, symbols=SYMBOLS):
    values = inputs(program, symbols)
    arrays, returned = expected(program, values, symbols)
    steps = {"T": symbols["T"]} if "T" in program.f.__code__.co_names else {}
    got = kernel(**values, **steps)
    assert type(got) is type(returned)
    results = () if got is None else got if isinstance(got, tuple) else (got,)
    wanted = returned if isinstance(returned, tuple) else (returned,)
    for ours, theirs in [
        *zip(results, wanted, strict=False),
        *((values[n], arrays[n]) for n in values),
    ]:
        assert ours.shape == theirs.shape
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(
                ours, theirs, rtol=0, atol=100 * np.finfo(theirs.dtype).eps * np.abs(theirs).max()
            )
        else:
            np.testing.assert_array_equal(ours, theirs)

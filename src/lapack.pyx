"""The inverse of a symmetric matrix, in place, through SciPy's BLAS and LAPACK.

Callers fill the lower triangle in C order. To Fortran that is the upper triangle, and the
routines below speak Fortran: A = U'U, then V = inv(U), then inv(A) = V V'.

Each step recurses down to small LAPACK calls, so that nearly all flops are gemm's, and because
threaded OpenBLAS crashes in potrf and syrk on large matrices. A job's threads each take a tile of a
call. Between calls the GIL is taken to report progress and to let Ctrl-C through.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack

ctypedef fused real:
    float
    double

cdef char N = b"N", T = b"T", LEFT = b"L", RIGHT = b"R"  # T transposes an operand, N does not


class NotDefinite(ArithmeticError):
    """The factorisation met a pivot of the wrong sign."""


cdef inline real* at(real* a, int ld, int row, int column) noexcept nogil:
    return a + row + <Py_ssize_t>column * ld


cdef inline int half(int n) noexcept nogil:
    """About n / 2, in whole vectors where n allows."""
    return (n // 2 + 15) // 16 * 16 if n > 64 else n // 2


cdef inline int edge(int n, int part, int n_parts) noexcept nogil:
    """Where that one of about equal parts of n begins, in whole vectors where n allows."""
    cdef int start = <int>(<long long>n * part // n_parts)
    return (start + 8) // 16 * 16 if start < n and n >= 64 * n_parts else start


cdef class Job:
    """Sizes of the pieces, the threads that share them, and where to report the flops done."""

    cdef int leaf, n_threads
    cdef double strip, least, unreported
    cdef object report

    def __init__(self, report, int leaf, double strip, double least, int n_threads):
        self.report, self.leaf, self.strip = report, leaf, strip
        self.least, self.n_threads = least, n_threads

    cdef inline int threads_for(self, double flops) noexcept nogil:
        return self.n_threads if flops >= self.least else 1

    cdef int done(self, double flops) except -1 nogil:
        self.unreported += flops
        if self.unreported >= self.strip / 8:
            with gil:
                PyErr_CheckSignals()
                self.report(self.unreported)
            self.unreported = 0
        return 0


cdef void gemm_tile(
    char ta, char tb, int top, int bottom, int left, int right, int k, real alpha,
    real* a, int lda, real* b, int ldb, real* c, int ldc,
) noexcept nogil:
    cdef real one = 1
    cdef int m = bottom - top, n = right - left
    a = a + top if ta == N else at(a, lda, 0, top)
    b = at(b, ldb, 0, left) if tb == N else b + left
    c = at(c, ldc, top, left)
    if real is float:
        blas.sgemm(&ta, &tb, &m, &n, &k, &alpha, a, &lda, b, &ldb, &one, c, &ldc)
    else:
        blas.dgemm(&ta, &tb, &m, &n, &k, &alpha, a, &lda, b, &ldb, &one, c, &ldc)


cdef int gemm(
    Job job, char ta, char tb, int m, int n, int k, real alpha,
    real* a, int lda, real* b, int ldb, real* c, int ldc,
) except -1 nogil:
    """C += alpha op(A) op(B), cut along its longest side into strips, and those into tiles."""
    cdef double flops = 2.0 * m * n * k
    cdef int h = half(max(m, n, k)), threads = job.threads_for(flops), down = 1, across, t
    cdef int n_tiles = threads * (4 if threads > 2 and 1.0 * m * n > 4e6 * threads else 1)
    if flops <= job.strip:
        for t in range(2, n_tiles + 1):  # the squarest tiles pack the least
            if n_tiles % t == 0 and m / t + n * t / n_tiles < m / down + n * down / n_tiles:
                down = t
        across = n_tiles // down
        for t in prange(n_tiles, schedule="dynamic", num_threads=threads):
            gemm_tile(
                ta, tb, edge(m, t % down, down), edge(m, t % down + 1, down),
                edge(n, t // down, across), edge(n, t // down + 1, across), k, alpha,
                a, lda, b, ldb, c, ldc,
            )
        return job.done(flops)
    if k >= m and k >= n:
        gemm(job, ta, tb, m, n, h, alpha, a, lda, b, ldb, c, ldc)
        a = at(a, lda, 0, h) if ta == N else a + h
        b = b + h if tb == N else at(b, ldb, 0, h)
        return gemm(job, ta, tb, m, n, k - h, alpha, a, lda, b, ldb, c, ldc)
    if m >= n:
        gemm(job, ta, tb, h, n, k, alpha, a, lda, b, ldb, c, ldc)
        a = a + h if ta == N else at(a, lda, 0, h)
        return gemm(job, ta, tb, m - h, n, k, alpha, a, lda, b, ldb, c + h, ldc)
    gemm(job, ta, tb, m, h, k, alpha, a, lda, b, ldb, c, ldc)
    b = at(b, ldb, 0, h) if tb == N else b + h
    return gemm(job, ta, tb, m, n - h, k, alpha, a, lda, b, ldb, at(c, ldc, 0, h), ldc)


cdef void syrk_tile(
    char trans, int n, int k, real alpha, real* a, int lda, real* c, int ldc, int tile, int side
) noexcept nogil:
    """Tiles count along the diagonals, from the corner, so that the halves come last."""
    cdef real one = 1
    cdef int length = 1, top, bottom
    while tile >= length:
        tile, length = tile - length, length + 1
    top, bottom = edge(n, tile, side), edge(n, tile + 1, side)
    if length < side:
        gemm_tile(
            trans, T if trans == N else N, top, bottom, edge(n, tile + side - length, side),
            edge(n, tile + side - length + 1, side), k, alpha, a, lda, a, lda, c, ldc,
        )
        return
    n, a, c = bottom - top, a + top if trans == N else at(a, lda, 0, top), at(c, ldc, top, top)
    if real is float:
        blas.ssyrk("U", &trans, &n, &k, &alpha, a, &lda, &one, c, &ldc)
    else:
        blas.dsyrk("U", &trans, &n, &k, &alpha, a, &lda, &one, c, &ldc)


cdef int syrk(
    Job job, char trans, int n, int k, real alpha, real* a, int lda, real* c, int ldc
) except -1 nogil:
    """C += alpha A A' for trans N, or alpha A'A for trans T."""
    cdef double flops = 1.0 * n * n * k
    cdef int h = half(n), threads = job.threads_for(flops), side = 1, t
    cdef char other = T if trans == N else N
    cdef real* rest = a + h if trans == N else at(a, lda, 0, h)
    if n <= job.leaf or (threads > 1 and flops <= job.strip and n <= 8 * job.leaf):
        while threads > 1 and side * side % (2 * threads) and side * side < 12 * threads:
            side += 1
        for t in prange(side * (side + 1) // 2, schedule="dynamic", num_threads=threads):
            syrk_tile(trans, n, k, alpha, a, lda, c, ldc, t, side)
        return job.done(flops)
    syrk(job, trans, h, k, alpha, a, lda, c, ldc)
    gemm(job, trans, other, h, n - h, k, alpha, a, lda, rest, lda, at(c, ldc, 0, h), ldc)
    return syrk(job, trans, n - h, k, alpha, rest, lda, at(c, ldc, h, h), ldc)


cdef void trsm_columns(int m, int left, int right, real* u, real* b, int ld) noexcept nogil:
    cdef real one = 1
    cdef int h = half(m), n = right - left
    if m > 64:  # gemm is much faster than trsm
        trsm_columns(h, left, right, u, b, ld)
        gemm_tile(T, N, 0, m - h, left, right, h, -one, at(u, ld, 0, h), ld, b, ld, b + h, ld)
        trsm_columns(m - h, left, right, at(u, ld, h, h), b + h, ld)
    elif real is float:
        blas.strsm("L", "U", "T", "N", &m, &n, &one, u, &ld, at(b, ld, 0, left), &ld)
    else:
        blas.dtrsm("L", "U", "T", "N", &m, &n, &one, u, &ld, at(b, ld, 0, left), &ld)


cdef int trsm(Job job, int m, int n, real* u, real* b, int ld) except -1 nogil:
    """B = inv(U') B, with B m x n."""
    cdef real one = 1
    cdef double flops = 1.0 * m * m * n
    cdef int h = half(m), threads = job.threads_for(flops), t
    if m <= job.leaf:
        for t in prange(threads, schedule="dynamic", num_threads=threads):
            trsm_columns(m, edge(n, t, threads), edge(n, t + 1, threads), u, b, ld)
        return job.done(flops)
    trsm(job, h, n, u, b, ld)
    gemm(job, T, N, m - h, n, h, -one, at(u, ld, 0, h), ld, b, ld, b + h, ld)
    return trsm(job, m - h, n, at(u, ld, h, h), b + h, ld)


cdef void trmm_part(
    char side, char trans, int m, int n, real alpha, real* u, real* b, int ld, int part, int n_parts
) noexcept nogil:
    cdef int first = edge(n if side == LEFT else m, part, n_parts)
    if side == LEFT:
        n, b = edge(n, part + 1, n_parts) - first, at(b, ld, 0, first)
    else:
        m, b = edge(m, part + 1, n_parts) - first, b + first
    if real is float:
        blas.strmm(&side, "U", &trans, "N", &m, &n, &alpha, u, &ld, b, &ld)
    else:
        blas.dtrmm(&side, "U", &trans, "N", &m, &n, &alpha, u, &ld, b, &ld)


cdef int trmm(
    Job job, char side, char trans, int m, int n, real alpha, real* u, real* b, int ld
) except -1 nogil:
    """B = alpha U B (side L, trans N) or alpha B op(U) (side R), with B m x n."""
    cdef int order = m if side == LEFT else n, h = half(order), t
    cdef double flops = 1.0 * m * n * order
    cdef int threads = job.threads_for(flops)
    cdef real* u12 = at(u, ld, 0, h)
    cdef real* u22 = at(u, ld, h, h)
    if order <= job.leaf:
        for t in prange(threads, schedule="dynamic", num_threads=threads):
            trmm_part(side, trans, m, n, alpha, u, b, ld, t, threads)
        return job.done(flops)
    if side == LEFT:
        trmm(job, side, trans, h, n, alpha, u, b, ld)
        gemm(job, N, N, h, n, m - h, alpha, u12, ld, b + h, ld, b, ld)
        return trmm(job, side, trans, m - h, n, alpha, u22, b + h, ld)
    if trans == T:
        trmm(job, side, trans, m, h, alpha, u, b, ld)
        gemm(job, N, T, m, h, n - h, alpha, at(b, ld, 0, h), ld, u12, ld, b, ld)
        return trmm(job, side, trans, m, n - h, alpha, u22, at(b, ld, 0, h), ld)
    trmm(job, side, trans, m, n - h, alpha, u22, at(b, ld, 0, h), ld)
    gemm(job, N, N, m, n - h, h, alpha, b, ld, u12, ld, at(b, ld, 0, h), ld)
    return trmm(job, side, trans, m, h, alpha, u, b, ld)


cdef int potrf(Job job, int n, real* a, int ld) except -1 nogil:
    """A = U'U"""
    cdef int h = half(n), info
    if 1.0 * n * n <= job.leaf:
        if real is float:
            lapack.spotrf("U", &n, a, &ld, &info)
        else:
            lapack.dpotrf("U", &n, a, &ld, &info)
        if info:
            with gil:
                raise NotDefinite("a pivot has the wrong sign")
        return job.done(n / 3.0 * n * n)
    potrf(job, h, a, ld)
    trsm(job, h, n - h, a, at(a, ld, 0, h), ld)
    syrk(job, T, n - h, h, <real>-1, at(a, ld, 0, h), ld, at(a, ld, h, h), ld)
    return potrf(job, n - h, at(a, ld, h, h), ld)


cdef int trtri(Job job, int n, real* u, int ld) except -1 nogil:
    """V = inv(U), with V12 = -V11 U12 V22."""
    cdef int h = half(n), info
    if 1.0 * n * n <= job.leaf:
        if real is float:
            lapack.strtri("U", "N", &n, u, &ld, &info)
        else:
            lapack.dtrtri("U", "N", &n, u, &ld, &info)
        return job.done(n / 3.0 * n * n)
    trtri(job, h, u, ld)
    trtri(job, n - h, at(u, ld, h, h), ld)
    trmm(job, LEFT, N, h, n - h, <real>-1, u, at(u, ld, 0, h), ld)
    return trmm(job, RIGHT, N, h, n - h, <real>1, at(u, ld, h, h), at(u, ld, 0, h), ld)


cdef int lauum(Job job, int n, real* v, int ld) except -1 nogil:
    """V V'"""
    cdef int h = half(n), info
    if 1.0 * n * n <= job.leaf:
        if real is float:
            lapack.slauum("U", &n, v, &ld, &info)
        else:
            lapack.dlauum("U", &n, v, &ld, &info)
        return job.done(n / 3.0 * n * n)
    lauum(job, h, v, ld)
    syrk(job, N, h, n - h, <real>1, at(v, ld, 0, h), ld, v, ld)
    trmm(job, RIGHT, T, h, n - h, <real>1, at(v, ld, h, h), at(v, ld, 0, h), ld)
    return lauum(job, n - h, at(v, ld, h, h), ld)


cdef void negate(int n, real* a, int ld) noexcept nogil:
    cdef int row, column
    for column in range(n):
        for row in range(column + 1):
            at(a, ld, row, column)[0] *= -1


def invert(real[:, ::1] matrix, int n_negative, Job job):
    """Replace the lower triangle with that of the inverse, in n³ flops.

    The matrix is [[-N, E], [E', A]], with N of order n_negative, and N and A positive definite.
    With N = U'U, F = inv(U') E and A + F'F = W'W, it is R' J R for R = [[U, -F], [0, W]] and
    J = diag(-I, I). So the inverse is V J V' for V = inv(R). The sign of F is put off to the end.
    """
    cdef int n = matrix.shape[0], h = n_negative, rest = n - h
    cdef real* a = &matrix[0, 0]
    cdef real* a12 = at(a, n, 0, h)
    cdef real* a22 = at(a, n, h, h)
    with nogil:
        if h:
            negate(h, a, n)
            potrf(job, h, a, n)
        if h and rest:
            trsm(job, h, rest, a, a12, n)
            syrk(job, T, rest, h, <real>1, a12, n, a22, n)
        if rest:
            potrf(job, rest, a22, n)
        trtri(job, n, a, n)
        if h:
            lauum(job, h, a, n)
            negate(h, a, n)
        if h and rest:
            syrk(job, N, h, rest, <real>1, a12, n, a, n)
            trmm(job, RIGHT, T, h, rest, <real>-1, a22, a12, n)
        if rest:
            lauum(job, rest, a22, n)


def add_gram(const real[:, ::1] x, double sign, real[:, ::1] out, Job job):
    """Add sign * x'x to the lower triangle of out."""
    cdef int n = out.shape[0]
    with nogil:
        syrk(job, N, n, x.shape[0], <real>sign, <real*>&x[0, 0], n, &out[0, 0], n)


def add_product(const real[:, ::1] a, const real[:, ::1] b, real[:, ::1] out, Job job):
    """Add a @ b to out."""
    cdef int m = out.shape[1], n = out.shape[0], k = a.shape[1]
    with nogil:
        gemm(job, N, N, m, n, k, <real>1, <real*>&b[0, 0], m, <real*>&a[0, 0], k, &out[0, 0], m)

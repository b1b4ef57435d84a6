# Types and vector primitives that all kernels share.

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

import numpy as np

ctypedef Py_ssize_t size

ctypedef fused real:
    float
    double

cdef extern from "simd.h" nogil:
    enum:
        PANEL_BYTES
    void prefetch(const void*)
    int lowest_bit(uint64_t)
    uint64_t above_f(const float*, float)
    uint64_t above_d(const double*, double)
    void sum_panel_f(const float*, const int32_t*, const double*, size, float*)
    void sum_panel_d(const double*, const int32_t*, const double*, size, double*)
    void sum_rows_f(const float*, size, const int32_t*, const double*, size, size, float*)
    void sum_rows_d(const double*, size, const int32_t*, const double*, size, size, double*)

cdef enum:
    MAX_WIDTH = 64  # columns in the widest panel

# A borrowed ease_native._rows.Rows. Null values are all 1; a null indptr is no matrix at all.
ctypedef struct csr:
    const int64_t* indptr
    const int32_t* indices
    const double* values
    size n_rows


cdef csr borrow(rows) except *:
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices
    cdef const double[::1] values
    cdef csr m = csr(NULL, NULL, NULL, 0)
    if rows is not None:
        indptr, indices = rows.indptr, rows.indices
        m = csr(&indptr[0], &indices[0], NULL, indptr.shape[0] - 1)
        if rows.values is not None:
            values = rows.values
            m.values = &values[0]
    return m


cdef inline double value_at(const csr* m, size p) noexcept nogil:
    return m.values[p] if m.values else 1.0


cdef inline size panel_width(const real* _) noexcept nogil:
    return PANEL_BYTES // sizeof(real)


cdef inline void* aligned(uint8_t[::1] buffer) noexcept nogil:
    """The first cache line of a buffer that was made 64 bytes too long."""
    return <void*>((<uintptr_t>&buffer[0] + 63) & ~<uintptr_t>63)


cdef inline uint64_t above(const real* scores, double bar) noexcept nogil:
    if real is float:
        return above_f(scores, <float>bar)
    else:
        return above_d(scores, bar)


cdef inline void sum_panel(const real* panel, const csr* m, size u, real* out) noexcept nogil:
    """out = m[u] @ panel"""
    cdef size p = m.indptr[u], count = m.indptr[u + 1] - p
    cdef const double* values = m.values + p if m.values else NULL
    if real is float:
        sum_panel_f(panel, m.indices + p, values, count, out)
    else:
        sum_panel_d(panel, m.indices + p, values, count, out)


cdef inline void sum_rows(
    const real* matrix, size stride, size width, const csr* m, size u, real* out
) noexcept nogil:
    """out = m[u] @ matrix[:, :width]"""
    cdef size p = m.indptr[u], count = m.indptr[u + 1] - p
    cdef const double* values = m.values + p if m.values else NULL
    if real is float:
        sum_rows_f(matrix, stride, m.indices + p, values, count, width, out)
    else:
        sum_rows_d(matrix, stride, m.indices + p, values, count, width, out)

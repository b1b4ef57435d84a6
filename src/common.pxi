# Types and vector primitives that all kernels share.

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, fabs, log2, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

import numpy as np

ctypedef Py_ssize_t size

ctypedef fused real:
    float
    double

cdef extern from "simd.h" nogil:
    enum:
        PANEL_BYTES
        VECTOR_BYTES
    void prefetch(const void*)
    void prefetch_row(const void*)
    int lowest_bit(uint64_t)
    uint64_t above_f(const float*, float)
    uint64_t above_d(const double*, double)
    void sum_panel_f(const float*, const int32_t*, const double*, size, size, float*)
    void sum_panel_d(const double*, const int32_t*, const double*, size, size, double*)
    void sum_rows_f(
        const float*, const float*, size, const int32_t*, const double*, size, size, float*
    )
    void sum_rows_d(
        const double*, const double*, size, const int32_t*, const double*, size, size, double*
    )
    void count_better(double*, double*, size, int32_t*)
    void add_eight(double, const double*, double*)
    void turn_f(const float**, const float*, size, size, float*, size)
    void turn_d(const double**, const double*, size, size, double*, size)

cdef enum:
    MAX_WIDTH = 64  # columns in the widest panel
    N_PROBES = 8

# A borrowed ease_native._data._csr.Rows. Null values are all 1; a null indptr is no matrix at all.
ctypedef struct csr:
    const int64_t* indptr
    const int32_t* indices
    const double* values
    size n_rows


cdef void* address(array, size itemsize) except? NULL:
    """The data of a C-ordered array that the caller keeps alive; null for None.

    A single request passes a dozen arrays, and typed memoryviews would add a tenth to its time.
    """
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    PyBuffer_Release(&view)
    if view.itemsize != itemsize:
        raise TypeError(f"expected {itemsize}-byte elements, not {array.dtype}")
    return view.buf


cdef csr borrow(rows) except *:
    if rows is None:
        return csr(NULL, NULL, NULL, 0)
    indptr, indices, values = rows[0], rows[1], rows[2]
    cdef const int64_t* starts = <int64_t*>address(indptr, 8)
    return csr(starts, <int32_t*>address(indices, 4), <double*>address(values, 8), len(indptr) - 1)


cdef inline double value_at(const csr* m, size p) noexcept nogil:
    return m.values[p] if m.values else 1.0


cdef inline size locate(const csr* m, size u, size column) noexcept nogil:
    """The entry of row u that has this column if any does, by a search without branches."""
    cdef size p = m.indptr[u], count = m.indptr[u + 1] - p, half
    while count > 1:
        half = count >> 1
        p += half * (m.indices[p + half] <= column)
        count -= half
    return p


cdef inline size entry_of(const csr* m, size u, size column) noexcept nogil:
    """As `locate`, but -1 if there is none."""
    cdef size p = locate(m, u, column)
    return p if p < m.indptr[u + 1] and m.indices[p] == column else -1


cdef inline size panel_width(const real* _) noexcept nogil:
    return PANEL_BYTES // sizeof(real)


cdef inline void* aligned(void* buffer) noexcept nogil:
    """The first cache line of a buffer that was made 64 bytes too long."""
    return <void*>((<uintptr_t>buffer + 63) & ~<uintptr_t>63)


cdef inline uint64_t above(const real* scores, double bar) noexcept nogil:
    if real is float:
        return above_f(scores, <float>bar)
    else:
        return above_d(scores, bar)


cdef inline void sum_panel(const real* panel, const csr* m, size u, real* out) noexcept nogil:
    """out = m[u] @ panel"""
    cdef size p = m.indptr[u], count = m.indptr[u + 1] - p
    cdef const double* values = m.values + p if m.values else NULL
    cdef size ahead = min(16, m.indptr[m.n_rows] - p - count)
    if real is float:
        sum_panel_f(panel, m.indices + p, values, count, ahead, out)
    else:
        sum_panel_d(panel, m.indices + p, values, count, ahead, out)


cdef inline void sum_rows(
    const real* matrix, const real* scale, size stride, size width, const csr* m, size u, real* out
) noexcept nogil:
    """out = m[u] @ (matrix[:, :width] * scale[:width])"""
    cdef size p = m.indptr[u], count = m.indptr[u + 1] - p
    cdef const double* values = m.values + p if m.values else NULL
    if real is float:
        sum_rows_f(matrix, scale, stride, m.indices + p, values, count, width, out)
    else:
        sum_rows_d(matrix, scale, stride, m.indices + p, values, count, width, out)


cdef inline void turn(
    const real** rows, const real* scale, size count, size length, real* out, size stride
) noexcept nogil:
    """out[:length, :count] = (rows * scale).T"""
    if real is float:
        turn_f(rows, scale, count, length, out, stride)
    else:
        turn_d(rows, scale, count, length, out, stride)

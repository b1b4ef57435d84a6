# The positions of keys: of any kind in a dictionary, and 64-bit integers in a hash table.


def look_up(list keys, dict positions, type kind):
    """Each key's position, or -1; None if some key is not exactly of this kind."""
    cdef size i, n = len(keys)
    result = np.empty(n, np.int32)
    cdef int32_t* found = <int32_t*>address(result, 4)
    for i in range(n):
        with cython.boundscheck(True):
            key = keys[i]
        if type(key) is not kind and key is not None:
            return None
        found[i] = positions.get(key, -1)
    return result


# Each slot holds the position of a number, or -1. Without slots, the numbers are 0, 1, 2 and so on.
ctypedef struct table:
    const int64_t* numbers
    int32_t* slots
    size n_numbers
    uint64_t mask


cdef table table_of(numbers, slots) except *:
    cdef uint64_t mask = 0 if slots is None else len(slots) - 1
    return table(<int64_t*>address(numbers, 8), <int32_t*>address(slots, 4), len(numbers), mask)


cdef inline size slot_of(const table* t, int64_t key) noexcept nogil:
    cdef uint64_t at = <uint64_t>key * 0x9E3779B97F4A7C15ULL
    at = (at ^ at >> 32) * 0x9E3779B97F4A7C15ULL >> 32 & t.mask
    while t.slots[at] >= 0 and t.numbers[t.slots[at]] != key:
        at = at + 1 & t.mask
    return at


cdef inline int32_t position_of(const table* t, int64_t key) noexcept nogil:
    if t.slots:
        return t.slots[slot_of(t, key)]
    return <int32_t>key if 0 <= key < t.n_numbers else -1


def hash_slots(numbers, size spare=0):
    slots = np.full(2 << (len(numbers) + spare).bit_length(), -1, np.int32)
    cdef table t = table_of(numbers, slots)
    cdef size i
    with nogil:
        for i in range(t.n_numbers):
            t.slots[slot_of(&t, t.numbers[i])] = <int32_t>i
    return slots


def look_up_numbers(keys, numbers, slots):
    """As `look_up`, for a list of integers or an int64 array."""
    cdef table t = table_of(numbers, slots)
    cdef size i, n = len(keys)
    cdef int overflow
    cdef const int64_t* given
    result = np.empty(n, np.int32)
    cdef int32_t* found = <int32_t*>address(result, 4)
    if type(keys) is not list:
        given = <int64_t*>address(keys, 8)
        with nogil:
            for i in range(n):
                found[i] = position_of(&t, given[i])
        return result
    for i in range(n):
        with cython.boundscheck(True):
            key = (<list>keys)[i]
        if type(key) is int:
            found[i] = position_of(&t, PyLong_AsLongLongAndOverflow(key, &overflow))
        elif key is not None:
            return None
        if key is None or overflow:
            found[i] = -1
    return result


def factorize(const int64_t[::1] keys):
    """A code for each key, counted in the order in which they come, and where each first came."""
    cdef size i = 0, n = keys.shape[0], at
    codes, firsts, numbers = np.empty(n, np.int32), np.empty(n, np.int64), np.empty(n, np.int64)
    cdef int32_t* out = <int32_t*>address(codes, 4)
    cdef int64_t* first = <int64_t*>address(firsts, 8)
    cdef table t = table(<int64_t*>address(numbers, 8), NULL, 0, 0)
    while i < n:
        slots = hash_slots(numbers[:t.n_numbers], 256)
        t.slots, t.mask = <int32_t*>address(slots, 4), len(slots) - 1
        with nogil:
            while i < n and 2 * t.n_numbers <= <size>t.mask:
                at = slot_of(&t, keys[i])
                if t.slots[at] < 0:
                    (<int64_t*>t.numbers)[t.n_numbers], first[t.n_numbers] = keys[i], i
                    t.slots[at] = <int32_t>t.n_numbers
                    t.n_numbers += 1
                out[i] = t.slots[at]
                i += 1
    return codes, firsts[:t.n_numbers].copy()

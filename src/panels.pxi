# Scores for many users. A panel of columns is packed contiguously, so that the rows of the
# popular items stay in the cache, and each user's rows of it are summed in vector registers.

cdef enum:
    PACK_ROWS = 512
    USER_CHUNK = 64

# Some columns of B. Column c belongs to item items[c], and is scaled by scale[items[c]]. It is
# row sources[c] of the matrix, which is contiguous; without sources, column items[c] of it.
ctypedef struct columns:
    const void* matrix
    const void* scale
    const int32_t* items
    const int32_t* sources
    size n_rows
    size count


cdef inline columns cut(columns all, size left, size most) noexcept nogil:
    all.items += left
    if all.sources:
        all.sources += left
    all.count = min(most, all.count - left)
    return all


cdef inline void pack(columns b, size top, real* panel) noexcept nogil:
    """Copy PACK_ROWS rows of the columns to the panel, padded with zeros."""
    cdef size width = panel_width(panel), n = b.n_rows, bottom = min(top + PACK_ROWS, n), i, c
    cdef const real* matrix = <const real*>b.matrix
    cdef const real* scale = <const real*>b.scale
    cdef const real* sources[MAX_WIDTH]
    cdef real factors[MAX_WIDTH]
    cdef bint consecutive = True
    if b.count < width:
        memset(panel + top * width, 0, (bottom - top) * PANEL_BYTES)
    if b.sources:
        for c in range(b.count):
            sources[c], factors[c] = matrix + b.sources[c] * n + top, scale[b.items[c]]
        turn(&sources[0], &factors[0], b.count, bottom - top, panel + top * width, width)
    else:
        for c in range(b.count):
            factors[c] = scale[b.items[c]]
            consecutive &= b.items[c] == b.items[0] + c
        for i in range(top, bottom):
            prefetch_row(matrix + min(i + 8, n - 1) * n + b.items[0])
            for c in range(b.count):
                panel[i * width + c] = factors[c] * matrix[
                    i * n + (b.items[0] + c if consecutive else b.items[c])
                ]


cdef inline void pack_maxima(columns b, const shortlists* h, size top, real* panel) noexcept nogil:
    """Give column p of the panel each row's largest adjusted weight in b's p-th panel, or 0."""
    cdef size width = panel_width(panel), height = min(<size>PACK_ROWS, b.n_rows - top), p, i, c
    cdef real largest[PACK_ROWS]
    cdef const real* source
    cdef real factor, weight
    for p in range(width):
        memset(largest, 0, sizeof(largest))
        for c in range(p * width, min((p + 1) * width, b.count)):
            source = <const real*>b.matrix + b.sources[c] * b.n_rows + top
            factor = (<const real*>b.scale)[b.items[c]]
            # These leave room for rounding, as a score is adjusted only after it is summed.
            if h.boost:
                factor *= <real>(1.01 * h.boost[b.items[c]])
            if h.factors:
                factor *= <real>(1.01 * h.factors[b.items[c]])
            for i in range(height):
                weight = source[i] * factor
                largest[i] = weight if weight > largest[i] else largest[i]
        for i in range(height):
            panel[(top + i) * width + p] = largest[i]


cdef inline void offset_maxima(columns b, const shortlists* h, real* largest) noexcept nogil:
    """The largest boosted offset in each of b's panels, with room for rounding."""
    cdef size width = panel_width(largest), c
    cdef real offset
    memset(largest, 0, width * sizeof(real))
    for c in range(b.count if h.offsets else 0):
        offset = <real>(1.01 * h.offsets[b.items[c]] * (h.boost[b.items[c]] if h.boost else 1))
        largest[c // width] = max(largest[c // width], offset)


cdef inline uint64_t promising(
    const real* maxima, const real* offsets, const csr* x, size u, const shortlists* h,
    const size* item_groups,
) noexcept nogil:
    """Bit p says that panel p may hold a score above the bar. Rounding keeps that order."""
    cdef real bounds[MAX_WIDTH]
    cdef size p
    sum_panel(maxima, x, u, bounds)
    for p in range(panel_width(maxima)):
        bounds[p] += offsets[p]
    cdef uint64_t hopeful = above(bounds, panel_bar(h, u, -1))
    cdef uint64_t left = hopeful if h.cap.n_large else 0
    while left:
        p, left = lowest_bit(left), left & (left - 1)
        if bounds[p] <= panel_bar(h, u, item_groups[p]):
            hopeful ^= <uint64_t>1 << p
    return hopeful


cdef inline void score_user(
    const real* panel, columns b, const real* trend, const real* boost, const csr* x, size u,
    shortlists* h, size item_group, real* out,
) noexcept nogil:
    """`trend` has the factors of the panel's columns, then their offsets. Null means none."""
    cdef real sums[MAX_WIDTH]
    cdef uint64_t hits
    cdef size c
    sum_panel(panel, x, u, sums)
    if h:
        if trend:
            for c in range(panel_width(panel)):
                sums[c] = sums[c] * trend[c] + trend[MAX_WIDTH + c]
        for c in range(b.count if boost else 0):
            sums[c] = boosted(sums[c], boost[c], <real>h.lowest)
        hits = above(sums, panel_bar(h, u, item_group)) & <uint64_t>-1 >> (64 - b.count)
        while hits:
            offer(h, u, b.items[lowest_bit(hits)], sums[lowest_bit(hits)], True)
            hits &= hits - 1
    else:
        memcpy(out + u * b.n_rows + b.items[0], sums, b.count * sizeof(real))


cdef void score_group(
    columns group, const csr* x, shortlists* h, real* out, real* panel, uint64_t* visits,
    int n_threads,
) noexcept nogil:
    """Score as many panels as a panel has columns. With `visits`, skip the hopeless ones."""
    cdef size width = panel_width(panel), n = group.n_rows, p, top, first, u, c
    cdef uint64_t visited = 0
    cdef real boost_of_panel[MAX_WIDTH]
    cdef real* boost = &boost_of_panel[0] if h and h.boost else NULL
    cdef real trend_of_panel[2 * MAX_WIDTH]
    cdef real* trend = &trend_of_panel[0] if h and h.factors else NULL
    cdef real offsets_of_panels[MAX_WIDTH]
    cdef real* offsets = &offsets_of_panels[0]
    cdef columns b
    cdef size item_groups[MAX_WIDTH]
    for p in range(width):
        b = cut(group, min(p * width, group.count - 1), width)
        item_groups[p] = common_group(&h.cap, b.items, b.count) if h and h.cap.groups else -1
    memset(trend_of_panel, 0, sizeof(trend_of_panel))
    if visits:
        offset_maxima(group, h, offsets)
        for top in prange(0, n, PACK_ROWS, schedule="static", num_threads=n_threads):
            pack_maxima(group, h, top, panel)
        for u in prange(x.n_rows, schedule="guided", num_threads=n_threads):
            cut_to_k(h, u)
            visits[u] = promising(panel, offsets, x, u, h, item_groups)
            visited |= visits[u]
    for p in range((group.count + width - 1) // width):
        if visits and not visited >> p & 1:
            continue
        b = cut(group, p * width, width)
        for c in range(b.count if trend else 0):
            trend[c], trend[MAX_WIDTH + c] = h.factors[b.items[c]], h.offsets[b.items[c]]
        for c in range(b.count if boost else 0):
            boost[c] = <real>h.boost[b.items[c]]
        for top in prange(0, n, PACK_ROWS, schedule="static", num_threads=n_threads):
            pack(b, top, panel)
        for first in prange(0, x.n_rows, USER_CHUNK, schedule="guided", num_threads=n_threads):
            for u in range(first, min(first + USER_CHUNK, x.n_rows)):
                if not visits or visits[u] >> p & 1:
                    score_user(panel, b, trend, boost, x, u, h, item_groups[p], out)


def score_panels(
    histories, const real[:, ::1] matrix, const real[::1] scale, const int32_t[::1] items,
    const int32_t[::1] sources, target, bint skip, int n_threads,
):
    """Score `items`, whose columns are given as in the struct `columns`.

    The target is a Selection, and the items come in the tie order; or it is an array of scores,
    and they are consecutive. `skip` needs a Selection, sources, and no negative history value.
    """
    cdef csr x = borrow(histories)
    cdef size n = matrix.shape[1], width = panel_width(&scale[0]), left = 0
    cdef columns b = columns(&matrix[0, 0], &scale[0], &items[0], NULL, n, items.shape[0])
    cdef uint8_t[::1] buffer = np.empty(n * PANEL_BYTES + 8 * x.n_rows + 64, np.uint8)
    cdef real* panel = <real*>aligned(&buffer[0])
    cdef uint64_t* visits = <uint64_t*>(panel + n * width) if skip else NULL
    cdef real[:, ::1] scores
    cdef real* out = NULL
    cdef shortlists* h = NULL
    if sources is not None:
        b.sources = &sources[0]
    if isinstance(target, Selection):
        h = &(<Selection>target).h
    else:
        scores = target
        out = &scores[0, 0]
    with nogil:
        while left < b.count:
            score_group(cut(b, left, width * width), &x, h, out, panel, visits, n_threads)
            left += width * width

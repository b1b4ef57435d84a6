# Filters and top-k. Every way of scoring ends in `offer`.
#
# A user's shortlist takes up to 2k entries, and is then cut to the best k. Unlike a heap,
# that costs the same per entry for any k, and touches memory in order.

cdef enum:
    MAX_GROUPS = 4096

ctypedef struct shortlists:
    entry* entries         # 2k per user
    double* bars           # per user, the k-th best score at the last cut
    int32_t* bar_places    # and its place
    int32_t* counts
    size k
    const int32_t* order   # the items that may be recommended, by place
    size n_allowed
    const int32_t* places  # per item; negative for an item that nobody may get
    csr seen
    csr excluded
    csr candidates         # only for whole rows of scores
    const double* boost    # per item; null for none
    const float* factors   # per item, of a trend: a score becomes score * factor + offset before
    const float* offsets   # any boost. Both are at least 0, and null without a trend.
    size n_trending        # the first places in the order, which have the largest offsets
    double max_offset      # of the places after those
    double max_factor
    double lowest          # the lowest finite score, which an item gets whose boost is 0
    caps cap
    bint not_finite


cdef inline real boosted(real score, real boost, real lowest) noexcept nogil:
    """A negative score is divided, so that a larger boost never gives a lower score."""
    cdef real result = score * boost if score >= 0 else score / boost
    return lowest if (boost == 0) | (result < lowest) else result


cdef inline real final_score(const shortlists* h, size item, real score) noexcept nogil:
    """The score with any trend and boost."""
    if h.factors:
        score = score * h.factors[item] + h.offsets[item]
    return boosted(score, <real>h.boost[item], <real>h.lowest) if h.boost else score


cdef inline bint below_bar(const shortlists* h, size u, entry new) noexcept nogil:
    return worse(new, entry(h.bars[u], h.bar_places[u]))


cdef inline double panel_bar(const shortlists* h, size u, size group) noexcept nogil:
    """What a score in a panel must be above. `group` is that of all its items, or -1.

    Items come in the tie order, so they lose their ties. Under a cap that holds only within groups.
    """
    if not h.cap.groups:
        return h.bars[u]
    return max(just_below(h.bars[u]), tally_of(&h.cap, u, group).bar if group >= 0 else -INFINITY)


cdef void cut_to_k(shortlists* h, size u) noexcept nogil:
    cdef entry* entries = h.entries + 2 * h.k * u
    if h.cap.groups:
        h.counts[u] = <int32_t>keep_under_cap(&h.cap, u, h.order, entries, h.counts[u], h.k)
        if h.counts[u] < h.k:
            return
    elif h.counts[u] <= h.k:
        return
    else:
        sort_span(entries, h.counts[u], h.k - 1, h.k)
    h.counts[u] = <int32_t>h.k
    h.bars[u], h.bar_places[u] = entries[h.k - 1].score, <int32_t>entries[h.k - 1].place


cdef inline bint contains(const csr* m, size u, size item) noexcept nogil:
    return m.indptr and entry_of(m, u, item) >= 0


cdef inline void offer(shortlists* h, size u, size item, double score, bint filter) noexcept nogil:
    cdef entry new = entry(score, h.places[item])
    if new.place < 0 or below_bar(h, u, new):
        return
    if h.cap.groups and crowded_out(&h.cap, u, item, new):
        return
    if filter and (contains(&h.seen, u, item) or contains(&h.excluded, u, item)):
        return
    if not score < INFINITY:
        h.not_finite = True
        return
    h.entries[2 * h.k * u + h.counts[u]] = new
    h.counts[u] += 1
    if h.counts[u] == 2 * h.k:
        cut_to_k(h, u)


cdef inline void strike(const csr* m, size u, real* scores) noexcept nogil:
    cdef size p
    if m.indptr:
        for p in range(m.indptr[u], m.indptr[u + 1]):
            scores[m.indices[p]] = -INFINITY


cdef double first_bar(const real* scores, size n, size k) noexcept nogil:
    """A score that at least k reach, and few more: about the k-th of the maxima of 3k groups."""
    cdef real maxima[MAX_GROUPS]
    cdef size n_groups = min((3 * k + 63) // 64 * 64, <size>MAX_GROUPS, n), left = n_groups, g, p
    cdef real low = -INFINITY, high = INFINITY
    cdef int32_t count
    memcpy(maxima, scores, n_groups * sizeof(real))
    while left < n:
        for g in range(min(n_groups, n - left)):
            maxima[g] = scores[left + g] if scores[left + g] > maxima[g] else maxima[g]
        left += n_groups
    g = 0
    for _ in range(n_groups if k < n_groups else 0):
        g = (g + 4099) % n_groups if n_groups > 256 else g + 1 if g + 1 < n_groups else 0
        if low < maxima[g] < high:
            count = 0
            for p in range(n_groups):
                count += maxima[p] >= maxima[g]
            low, high = (maxima[g], high) if count >= k else (low, maxima[g])
            if k <= count <= k + k // 8 + 4:
                break
    return low


cdef void offer_row(shortlists* h, size u, real* scores, size n_items) noexcept nogil:
    """Offer every item, or every candidate. The scores are overwritten."""
    cdef size width = panel_width(scores), j
    cdef const int32_t* places = h.places
    cdef uint64_t hits
    cdef double bar
    cdef const double* boost = h.boost
    cdef const float* factors = h.factors
    cdef const float* offsets = h.offsets
    cdef real lowest = <real>h.lowest
    for j in range(n_items if factors else 0):
        scores[j] = scores[j] * factors[j] + offsets[j]
    for j in range(n_items if boost else 0):
        scores[j] = boosted(scores[j], <real>boost[j], lowest)
    strike(&h.seen, u, scores)
    strike(&h.excluded, u, scores)
    if h.candidates.indptr:
        for j in range(h.candidates.indptr[u], h.candidates.indptr[u + 1]):
            offer(h, u, h.candidates.indices[j], scores[h.candidates.indices[j]], False)
        return
    for j in range(n_items if h.n_allowed < n_items else 0):
        scores[j] = -INFINITY if places[j] < 0 else scores[j]
    bar, j = -INFINITY if h.cap.groups else first_bar(scores, n_items, h.k), 0
    if bar > -INFINITY:
        h.bars[u], h.bar_places[u] = bar, INT32_MAX
    while j + width <= n_items:
        # These items come in no useful order, so a score at the bar may still win its tie.
        hits = above(scores + j, just_below(h.bars[u]))
        if hits and h.cap.n_large:
            hits = less_crowded_out(&h.cap, u, scores, j, hits)
        while hits:
            offer(h, u, j + lowest_bit(hits), scores[j + lowest_bit(hits)], False)
            hits &= hits - 1
        j += width
    for j in range(j, n_items):
        offer(h, u, j, scores[j], False)


cdef inline void drain_user(
    shortlists* h, size u, size k, int32_t* items, real* scores
) noexcept nogil:
    cdef entry* entries = h.entries + 2 * h.k * u
    if h.cap.groups:
        cut_to_k(h, u)
    cdef size r, count = min(h.counts[u], h.k)
    sort_span(entries, h.counts[u], 0, count)
    for r in range(count):
        items[r], scores[r] = h.order[entries[r].place], <real>(entries[r].score + 0.0)  # not -0
    for r in range(count, k):
        items[r], scores[r] = -1, -INFINITY


cdef class Selection:
    """Each user's k best items so far, less that user's rows of `seen` and `excluded`."""

    cdef shortlists h
    cdef size n_users
    cdef object owners

    def __cinit__(self, size n_users, size k, order, places, seen, excluded, candidates):
        cdef size p
        self.h.order, self.h.n_allowed = <int32_t*>address(order, 4), len(order)
        self.owners = order, places, seen, excluded, candidates
        self.n_users, self.h.k, self.h.places = n_users, k, <int32_t*>address(places, 4)
        self.h.seen, self.h.excluded = borrow(seen), borrow(excluded)
        self.h.candidates, self.h.max_factor = borrow(candidates), 1
        self.h.entries = <entry*>PyMem_Malloc(n_users * (2 * k * sizeof(entry) + 16))
        if not self.h.entries:
            raise MemoryError
        self.h.bars = <double*>(self.h.entries + 2 * k * n_users)
        self.h.bar_places = <int32_t*>(self.h.bars + n_users)
        self.h.counts = self.h.bar_places + n_users
        for p in range(n_users):
            self.h.bars[p], self.h.bar_places[p], self.h.counts[p] = -INFINITY, -1, 0

    def __dealloc__(self):
        PyMem_Free(self.h.entries)
        PyMem_Free(self.h.cap.tallies)

    @property
    def k(self):
        return self.h.k

    def set_boost(self, boost, size itemsize):
        """Apply a float64 factor per item to the scores, which take `itemsize` bytes each."""
        self.owners += (boost,)
        self.h.boost = <double*>address(boost, 8)
        self.h.lowest = -FLT_MAX if itemsize == 4 else -DBL_MAX

    def set_trend(self, trend):
        """Apply a `Trend` to the scores. The order must be by its offsets, times any boost."""
        self.owners += (trend,)
        self.h.factors = <float*>address(trend.factors, 4)
        self.h.offsets = <float*>address(trend.offsets, 4)
        self.h.max_factor = max(<double>trend.max_factor, 1e-30)
        self.h.n_trending = min(4 * self.h.k + 64, self.h.n_allowed)
        if self.h.n_trending < self.h.n_allowed:
            self.h.max_offset = self.h.offsets[self.h.order[self.h.n_trending]]

    def set_cap(self, groups, size n_groups, size limit, members, runs, run_ends):
        """Keep at most `limit` items of each group, as in the struct `caps`. Call it only once."""
        cdef caps* c = &self.h.cap
        cdef size u
        self.owners += groups, members, runs, run_ends
        c.limit, c.n_slots = limit, 1 << (3 * min(n_groups, self.h.k) // 2).bit_length()
        c.tallies = <group_tally*>PyMem_Malloc(self.n_users * c.n_slots * sizeof(group_tally))
        if not c.tallies:
            raise MemoryError
        for u in range(self.n_users):
            clear_tallies(c, u)
        c.groups, c.members = <int32_t*>address(groups, 4), <uint8_t*>address(members, 1)
        c.n_large, c.n_member_bytes = members.shape
        c.runs, c.run_ends = <int64_t*>address(runs, 8), <int64_t*>address(run_ends, 8)

    def offer_scores(self, scores, size first_user, int n_threads):
        """Offer every item to a run of users, from a row of scores each, which is overwritten."""
        cdef size u, n_users, n, itemsize = scores.itemsize
        cdef void* data = address(scores, itemsize)
        n_users, n = scores.shape
        for u in prange(n_users, nogil=True, schedule="dynamic", num_threads=n_threads):
            if itemsize == 4:
                offer_row(&self.h, first_user + u, <float*>data + u * n, n)
            else:
                offer_row(&self.h, first_user + u, <double*>data + u * n, n)

    def offer_pairs(self, scores, int n_threads):
        """Offer only the entries of a sparse users x items matrix of scores."""
        cdef csr m = borrow(scores)
        cdef size u, p, item
        for u in prange(m.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
            for p in range(m.indptr[u], m.indptr[u + 1]):
                item = m.indices[p]
                offer(&self.h, u, item, final_score(&self.h, item, <double>m.values[p]), True)

    def drain(self, items, scores, int n_threads):
        """Write the items, best first and padded."""
        cdef size u, k = items.shape[1], itemsize = scores.itemsize
        cdef int32_t* out = <int32_t*>address(items, 4)
        cdef void* data = address(scores, itemsize)
        self.require_finite()
        for u in prange(self.n_users, nogil=True, schedule="static", num_threads=n_threads):
            if itemsize == 4:
                drain_user(&self.h, u, k, out + u * k, <float*>data + u * k)
            else:
                drain_user(&self.h, u, k, out + u * k, <double*>data + u * k)

    def top_of(self, row):
        """`offer_scores` and `drain` for one user, in a fraction of their fixed time."""
        cdef size k = self.h.k, n = row.shape[1], itemsize = row.itemsize
        items, scores = np.empty((1, k), np.int32), np.empty((1, k), row.dtype)
        cdef int32_t* out = <int32_t*>address(items, 4)
        cdef void* data = address(scores, itemsize)
        cdef void* given = address(row, itemsize)
        with nogil:
            if itemsize == 4:
                offer_row(&self.h, 0, <float*>given, n)
                drain_user(&self.h, 0, k, out, <float*>data)
            else:
                offer_row(&self.h, 0, <double*>given, n)
                drain_user(&self.h, 0, k, out, <double*>data)
        self.require_finite()
        return items, scores

    cdef require_finite(self):
        if self.h.not_finite:
            raise ValueError("a score is NaN or infinite: the weights must be finite numbers")


def restrict_order(order, size n_items, allow, deny):
    """The items of `order` that are in `allow` and not in `deny`, and each item's place among them.

    Either may be None, or hold -1.
    """
    cdef const int32_t* items = <int32_t*>address(order, 4)
    cdef const int32_t* listed
    cdef size p, count = 0, kept
    result = np.empty(2 * n_items + 1, np.int32)
    cdef int32_t* places = <int32_t*>address(result, 4) + 1
    memset(places, 0 if allow is None else -1, 4 * n_items)
    for positions, kept in ((allow, 0), (deny, -1)):
        if positions is not None:
            listed = <int32_t*>address(positions, 4)
            for p in range(len(positions)):
                places[listed[p]] = <int32_t>kept
    for p in range(len(order)):
        places[n_items + count] = items[p]
        count += places[items[p]] + 1
    memset(places, -1, 4 * n_items)
    for p in range(count):
        places[places[n_items + p]] = <int32_t>p
    return result[n_items + 1:n_items + 1 + count], result[1:n_items + 1]

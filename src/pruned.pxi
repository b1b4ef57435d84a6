# Scores from sparse weights, whose row i is what item i says of the others.
#
# A score is summed in float64, in the order of the history, and then rounded to the weights' type.
# Each thread has a row of sums that is all zeros between users, so that nothing here takes time in
# proportion to the catalogue.
#
# A popular item has a very long row of mostly tiny weights. An excerpt of the weights holds only
# the largest of each long row, and the size of the largest that it omits. Those sizes add up to a
# slack, the most that a sum from the excerpt can be off by. Only the items that come within the
# slack of the k-th best need their exact score. If they are too many, a longer excerpt is tried.

cdef enum:
    MAX_EXCERPTS = 8
    LOOKUP_COST = 8  # of finding a weight in its row, in additions

ctypedef struct excerpt:
    csr pattern
    const void* values
    const double* omitted    # per row; 0 where the row is not cut, and so is not in the excerpt
    const uint8_t* complete  # per column, whether none of its weights is omitted

ctypedef struct workspace:
    double* sums
    entry* pending


cdef class SparseWeights:
    """The weights and their excerpts, from the shortest on, as ease_native's arrays."""

    cdef excerpt whole
    cdef excerpt excerpts[MAX_EXCERPTS]
    cdef size n_excerpts, n_items, itemsize
    cdef object owners
    cdef list spare  # workspaces for one thread, as a single request has no time to make one

    def __cinit__(self, pattern, values, excerpts):
        self.owners, self.spare = (pattern, values, excerpts), []
        self.n_items, self.itemsize = pattern.n_rows, values.itemsize
        self.whole = excerpt(borrow(pattern), address(values, self.itemsize), NULL, NULL)
        for pattern, values, omitted, complete in excerpts[:MAX_EXCERPTS]:
            self.excerpts[self.n_excerpts] = excerpt(
                borrow(pattern),
                address(values, self.itemsize),
                <double*>address(omitted, 8),
                <uint8_t*>address(complete, 1),
            )
            self.n_excerpts += 1

    cdef object take_memory(self, int n_threads):
        """Per thread, a sum and an entry for each item. Pages that stay unused cost nothing."""
        if n_threads == 1 and self.spare:
            return self.spare.pop()
        return np.zeros((n_threads, 3 * self.n_items + 16))

    cdef give_back(self, memory):
        if len(memory) == 1:
            self.spare.append(memory)

    cdef inline workspace part_of(self, void* memory, size thread) noexcept nogil:
        cdef double* sums = <double*>memory + thread * (3 * self.n_items + 16)
        return workspace(sums, <entry*>(sums + self.n_items))

    def score(self, histories, out, int n_threads):
        """out = histories @ weights"""
        cdef csr x = borrow(histories)
        cdef size u, n = self.n_items
        cdef workspace work
        memory = self.take_memory(n_threads)
        cdef void* data = address(memory, 8)
        cdef void* scores = address(out, self.itemsize)
        for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
            work = self.part_of(data, threadid())
            if self.itemsize == 4:
                score_history(&x, u, &self.whole, work, <float*>scores + u * n)
            else:
                score_history(&x, u, &self.whole, work, <double*>scores + u * n)
        self.give_back(memory)

    def score_pairs(self, histories, pairs, out, int n_threads):
        """out = the entries of histories @ weights at the pattern of `pairs`, in float64."""
        cdef csr x = borrow(histories), m = borrow(pairs)
        cdef size u
        cdef workspace work
        memory = self.take_memory(n_threads)
        cdef void* data = address(memory, 8)
        cdef double* scores = <double*>address(out, 8)
        for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
            work = self.part_of(data, threadid())
            if self.itemsize == 4:
                score_items[float](&x, u, &self.whole, work, &m, scores, 0)
            else:
                score_items[double](&x, u, &self.whole, work, &m, scores, 0)
        self.give_back(memory)

    def select(self, histories, Selection selection, size first_user, int n_threads):
        """Offer each history's best items, to a selection that has none for these users yet."""
        cdef csr x = borrow(histories)
        cdef shortlists* h = &selection.h
        cdef size u
        cdef double max_boost = 1
        for u in range(self.n_items if h.boost else 0):
            max_boost = max(max_boost, h.boost[u])
        memory = self.take_memory(n_threads)
        cdef void* data = address(memory, 8)
        for u in prange(
            x.n_rows, nogil=True, schedule="dynamic", chunksize=16, num_threads=n_threads
        ):
            self.select_for(&x, u, h, first_user + u, max_boost, self.part_of(data, threadid()))
        self.give_back(memory)

    cdef void select_for(
        self, const csr* x, size u, shortlists* h, size user, double max_boost, workspace work
    ) noexcept nogil:
        cdef const excerpt* part
        cdef size e
        cdef bint done
        for e in range(self.n_excerpts + 1):
            part = &self.excerpts[e] if e < self.n_excerpts else &self.whole
            h.counts[user] = 0  # the bar stays, as it came from exact scores
            if self.itemsize == 4:
                done = select_from[float](x, u, &self.whole, part, h, user, max_boost, work, 0)
            else:
                done = select_from[double](x, u, &self.whole, part, h, user, max_boost, work, 0)
            if done:
                return


cdef inline const excerpt* holder(const excerpt* whole, const excerpt* part, size i) noexcept nogil:
    """Which of the two has row i."""
    return part if part.omitted and part.omitted[i] else whole


cdef inline size row_length(const excerpt* b, size i) noexcept nogil:
    return b.pattern.indptr[i + 1] - b.pattern.indptr[i]


cdef inline void add_history(
    const csr* x, size u, const excerpt* whole, const excerpt* part, double* sums, real _
) noexcept nogil:
    cdef const excerpt* b
    cdef const int32_t* targets
    cdef const real* weights
    cdef size p, q, i
    cdef double value
    for p in range(x.indptr[u], x.indptr[u + 1]):
        i, value = x.indices[p], value_at(x, p)
        b = holder(whole, part, i)
        targets, weights = b.pattern.indices, <const real*>b.values
        for q in range(b.pattern.indptr[i], b.pattern.indptr[i + 1]):
            sums[targets[q]] += value * weights[q]


cdef inline double exact_score(
    const csr* x, size u, const excerpt* whole, size item, real _
) noexcept nogil:
    cdef size p, q
    cdef double total = 0
    for p in range(x.indptr[u], x.indptr[u + 1]):
        q = entry_of(&whole.pattern, x.indices[p], item)
        if q >= 0:
            total += value_at(x, p) * (<const real*>whole.values)[q]
    return total


cdef void score_history(
    const csr* x, size u, const excerpt* whole, workspace work, real* out
) noexcept nogil:
    cdef size j
    add_history(x, u, whole, whole, work.sums, <real>0)
    for j in range(whole.pattern.n_rows):
        out[j], work.sums[j] = <real>work.sums[j], 0


cdef void score_items(
    const csr* x, size u, const excerpt* whole, workspace work, const csr* pairs, double* out,
    real _,
) noexcept nogil:
    cdef size p, q, n_weights = 0, n_lookups = pairs.indptr[u + 1] - pairs.indptr[u]
    for p in range(x.indptr[u], x.indptr[u + 1]):
        n_weights += row_length(whole, x.indices[p])
    if LOOKUP_COST * n_lookups * (x.indptr[u + 1] - x.indptr[u]) <= n_weights:
        for p in range(pairs.indptr[u], pairs.indptr[u + 1]):
            out[p] = <real>exact_score(x, u, whole, pairs.indices[p], _)
        return
    add_history(x, u, whole, whole, work.sums, _)
    for p in range(pairs.indptr[u], pairs.indptr[u + 1]):
        out[p] = <real>work.sums[pairs.indices[p]]
    for p in range(x.indptr[u], x.indptr[u + 1]):
        for q in range(whole.pattern.indptr[x.indices[p]], whole.pattern.indptr[x.indices[p] + 1]):
            work.sums[whole.pattern.indices[q]] = 0


cdef inline double least_sum(const shortlists* h, size user, double max_boost) noexcept nogil:
    """No exact sum below this reaches the user's bar, even when rounded and adjusted.

    That does not hold for the items that trend most, whose offsets are larger.
    """
    cdef double needed = h.bars[user] * (1 - 1e-6) / max_boost - h.max_offset
    return needed / h.max_factor if needed > 1e-30 else -INFINITY


cdef inline void offer_zeros(
    shortlists* h, size user, const double* sums, double max_boost, real _
) noexcept nogil:
    """Offer the items whose sums are 0, in the tie order, for as long as they can enter.

    Under a cap, each large group has a run of its own, which ends once that group is full.
    """
    cdef const caps* c = &h.cap
    cdef size run, at, stop, place, item
    cdef entry best
    for run in range(c.n_large + 1):
        stop = c.run_ends[run] if c.runs else h.n_allowed
        for at in range(c.run_ends[run - 1] if run else 0, stop):
            place = c.runs[at] if c.runs else at
            item = h.order[place]
            best = entry((1 + 1e-6) * max_boost * h.offsets[item] if h.offsets else 0, place)
            if below_bar(h, user, best) or (run and crowded_out(c, user, item, best)):
                break
            if sums[item] == 0 and place >= h.n_trending:
                offer(h, user, item, final_score(h, item, <real>0), True)


cdef bint select_from(
    const csr* x, size u, const excerpt* whole, const excerpt* part, shortlists* h, size user,
    double max_boost, workspace work, real _,
) noexcept nogil:
    """Offer the user's best items. Returns false if this excerpt is too short to find them."""
    cdef size p, q, i, j, n_added = 0, n_omitted = 0, n_pending = 0, n_items = whole.pattern.n_rows
    cdef double total, least, slack = 0
    cdef double* sums = work.sums
    cdef const int32_t* targets
    cdef const excerpt* b
    for p in range(x.indptr[u], x.indptr[u + 1]):
        i = x.indices[p]
        b = holder(whole, part, i)
        prefetch(b.pattern.indices + b.pattern.indptr[i])
        prefetch(<const real*>b.values + b.pattern.indptr[i])
        n_added += row_length(b, i)
        if b != whole:
            n_omitted += row_length(whole, i) - row_length(b, i)
            slack += (1 + 1e-6) * fabs(value_at(x, p)) * part.omitted[i]
    if not n_omitted and 8 * n_added > n_items:  # a scan of all items is then the faster
        score_history(x, u, whole, work, <real*>work.pending)
        offer_row(h, user, <real*>work.pending, n_items)
        return True
    add_history(x, u, whole, part, sums, _)

    for p in range(h.n_trending):  # these may win by their offsets, whatever their sums
        j = h.order[p]
        total, sums[j] = sums[j], 0
        if not n_omitted or part.complete[j] or total != total:
            offer(h, user, j, final_score(h, j, <real>total), True)
        else:
            work.pending[n_pending] = entry(total + slack, j)
            n_pending += 1

    if not n_omitted:
        offer_zeros(h, user, sums, max_boost, _)

    least = least_sum(h, user, max_boost) - slack
    for p in range(x.indptr[u], x.indptr[u + 1]):
        i = x.indices[p]
        b = holder(whole, part, i)
        targets = b.pattern.indices
        for q in range(b.pattern.indptr[i], b.pattern.indptr[i + 1]):
            j = targets[q]
            total, sums[j] = sums[j], 0
            if total < least or total == 0:
                continue
            if not n_omitted or part.complete[j] or total != total:
                offer(h, user, j, final_score(h, j, <real>total), True)
                least = least_sum(h, user, max_boost) - slack
            else:
                work.pending[n_pending] = entry(total + slack, j)
                n_pending += 1
    if not n_omitted:
        return True
    n_lookups = min(n_omitted, 4 * n_added) // (LOOKUP_COST * (x.indptr[u + 1] - x.indptr[u]))
    if not settle(x, u, whole, h, user, max_boost, work.pending, n_pending, n_lookups, _):
        return False
    return slack < least_sum(h, user, max_boost)  # as an item without a sum can reach the slack


cdef inline bint settle(
    const csr* x, size u, const excerpt* whole, shortlists* h, size user, double max_boost,
    entry* pending, size n_pending, size limit, real _,
) noexcept nogil:
    """Offer the exact scores of the items whose upper bounds reach the bar, from the highest on.

    Returns false if that would take more than `limit` of them.
    """
    cdef size p, j, count = 0
    cut_to_k(h, user)
    cdef double least = least_sum(h, user, max_boost)
    for p in range(n_pending):
        j = pending[p].place
        if h.places[j] >= 0 and (pending[p].score >= least or h.places[j] < h.n_trending):
            pending[count] = entry(final_score(h, j, <real>pending[p].score), j)
            count += 1
    sort_span(pending, count, 0, min(count, limit + 1))
    for p in range(count):
        if pending[p].score < h.bars[user]:
            break
        if p == limit:
            return False
        j = pending[p].place
        if not contains(&h.seen, user, j):
            offer(h, user, j, final_score(h, j, <real>exact_score(x, u, whole, j, _)), True)
        if h.counts[user] > h.k + h.k // 4:
            cut_to_k(h, user)
    cut_to_k(h, user)
    return True


def keep_largest(
    const real[:, ::1] rows, Selection selection, int32_t[:, ::1] items, real[:, ::1] values,
    int n_threads,
):
    """Each row's entries of the largest magnitudes. `selection` is new, and filters nothing."""
    cdef real[:, ::1] sizes = np.empty((n_threads, rows.shape[1]), values.base.dtype)
    cdef size u, j, t
    for u in prange(rows.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        t = threadid()
        for j in range(rows.shape[1]):
            sizes[t, j] = <real>fabs(rows[u, j])
        offer_row(&selection.h, u, &sizes[t, 0], rows.shape[1])
        drain_user(&selection.h, u, items.shape[1], &items[u, 0], &values[u, 0])
        for j in range(min(items.shape[1], selection.h.counts[u])):
            values[u, j] = rows[u, items[u, j]]
    selection.require_finite()

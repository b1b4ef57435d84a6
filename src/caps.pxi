# At most so many items of each group in a user's list.
#
# An item that is not among the best k of some items under the cap is not among those of more items
# either. So a shortlist can be cut at any time, by a walk down it that passes over full groups.
# Each full group then has a bar of its own, which may be far above that of the list.

ctypedef struct group_tally:
    double bar  # the score of the entry that filled the group, or -inf while it has room
    int32_t bar_place
    int32_t group  # -1 in a free slot
    int32_t count

ctypedef struct caps:
    const int32_t* groups    # per item, or -1 for an item without a cap; null if there is no cap
    size limit
    group_tally* tallies     # per user, a hash table of the groups that the last cut kept
    size n_slots             # a power of two, and over 1.5 times the most that they can be
    const uint8_t* members   # for each of the first `n_large` groups, a bit per item
    size n_large, n_member_bytes
    const int64_t* runs      # places in the tie order: a mixed run, then one for each large group
    const int64_t* run_ends


cdef inline group_tally* tally_of(const caps* c, size u, size group) noexcept nogil:
    """The group's slot, or the free one that it would take."""
    cdef group_tally* table = c.tallies + u * c.n_slots
    cdef size slot = group & (c.n_slots - 1)
    while (table[slot].group != group) & (table[slot].group >= 0):
        slot = (slot + 1) & (c.n_slots - 1)
    return table + slot


cdef inline void clear_tallies(const caps* c, size u) noexcept nogil:
    cdef size slot
    for slot in range(u * c.n_slots, (u + 1) * c.n_slots):
        c.tallies[slot] = group_tally(-INFINITY, -1, -1, 0)


cdef inline bint crowded_out(const caps* c, size u, size item, entry new) noexcept nogil:
    """Whether the item's group is known to be full of better items."""
    if c.groups[item] < 0:
        return False
    cdef const group_tally* own = tally_of(c, u, c.groups[item])
    return worse(new, entry(own.bar, own.bar_place))


cdef size keep_under_cap(
    const caps* c, size u, const int32_t* order, entry* entries, size count, size k
) noexcept nogil:
    """Move the best k entries that the cap allows to the front, in order. Returns their number."""
    cdef size p, group, n_kept = 0
    cdef group_tally* own
    sort_span(entries, count, 0, count)
    clear_tallies(c, u)
    for p in range(count):
        group = c.groups[order[entries[p].place]]
        if group >= 0:
            own = tally_of(c, u, group)
            if own.count == c.limit:
                continue
            own.group, own.count = <int32_t>group, own.count + 1
            if own.count == c.limit:
                own.bar, own.bar_place = entries[p].score, <int32_t>entries[p].place
        entries[n_kept] = entries[p]
        n_kept += 1
        if n_kept == k:
            break
    return n_kept


cdef inline double just_below(double bar) noexcept nogil:
    """A bar that a score equal to this one is above, for items that may still win their tie."""
    return bar - fabs(bar) * 1e-6 - 1e-37 if bar > -FLT_MAX / 2 else -INFINITY


cdef inline uint64_t less_crowded_out(
    const caps* c, size u, const real* scores, size first, uint64_t hits
) noexcept nogil:
    """The hits in a panel's width of a row, less those below the bar of a large group."""
    cdef size group
    cdef uint64_t members
    for group in range(c.n_large):
        memcpy(&members, c.members + group * c.n_member_bytes + first // 8, 8)
        if hits & members:
            hits &= ~members | above(scores + first, just_below(tally_of(c, u, group).bar))
    return hits


cdef inline size common_group(const caps* c, const int32_t* items, size count) noexcept nogil:
    """The group that all these items are in, or -1."""
    cdef size p
    for p in range(1, count):
        if c.groups[items[p]] != c.groups[items[0]]:
            return -1
    return c.groups[items[0]]

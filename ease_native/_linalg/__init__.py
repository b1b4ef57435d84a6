"""The Gram matrix from each of its sources, and work on large square matrices."""

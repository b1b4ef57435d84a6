"""The comparison of the EASE paper (Steck 2019), rerun on one split with one set of metrics."""

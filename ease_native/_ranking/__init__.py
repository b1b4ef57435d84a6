"""From a request to its results: filters, boosts and the cut at k, for every form."""

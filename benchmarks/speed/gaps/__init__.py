"""Every feature through every interface, beside its floor and the best peer."""

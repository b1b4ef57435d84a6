"""Turns tables, matrices and lists of ids into sparse rows with labels."""

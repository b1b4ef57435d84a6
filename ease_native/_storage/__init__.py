"""The format of a saved model, and the one safe way to write a file."""

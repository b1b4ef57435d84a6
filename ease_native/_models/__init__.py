"""What every model shares, and two of the models. Stored pickles keep `EASE` in _model.py."""

"""The forms in which the weights are held. Each one scores, saves and loads itself."""

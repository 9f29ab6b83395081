"""An LSTM whose learning rate and dropout an ant colony tunes."""

"""The two papers, each as it is written. Our own variants of them are in `forecast/models/`.

ensaco/       an LSTM whose learning rate and dropout an ant colony tunes
transformer/  a Transformer that masks what came before a voltage recovery
"""

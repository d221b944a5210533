"""Downloads of data and models, the only code that uses the network."""

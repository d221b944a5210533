"""One package for each kind of input. The stages reach them through `pipeline.domain`."""

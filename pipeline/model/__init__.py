"""The encoder, the GVP network and the heads."""

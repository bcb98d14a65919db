"""A recorder that leaves a voice as it is."""

"""From a turn that wants a take to a checked take."""

"""`csm-studio engine`: a Synthesizer over HTTP, alone or as replicas on Ray Serve."""

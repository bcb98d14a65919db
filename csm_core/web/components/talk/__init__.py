"""Talk's live audio and captions."""

"""Talk: a spoken conversation with the studio, from the microphone to the answer's audio."""

"""The practice model was trained through transformers alone, so its speech vouches for us."""

from harness.practice import SENTENCES, after_the_clips, score


def test_it_says_the_words_in_the_voice_that_the_context_gives(engine):
    trials = list(after_the_clips(engine, SENTENCES[:8]))
    word_error, right_voice = score(trials)
    assert word_error <= 0.1
    assert right_voice >= 0.9
    assert {trial.take.stop for trial in trials} == {"end"}

"""Clusters the windows of a recording, to find how many people speak and each person's voice.

There are three stages. Average linkage gathers similar windows into groups. Groups whose mean
voices are one person's are merged. A group with too little speech to be a person is then dropped:
it is mostly a laugh, or windows that straddle a change of speaker.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from csm_core import limits
from csm_core.recognition.activity import RATE, STEP
from csm_core.recognition.embeddings import Embedding, SpeechWindows, are_one_person, mean_embedding

#: Windows stay in separate groups if their mean cosine distance is above this.
GROUP_DISTANCE = 0.7
#: These are tried in turn, if fewer people are found than someone has said that there are.
FINER_DISTANCES = (0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0)
#: A person has at least this share of all the speech, within the two bounds below.
MIN_PERSON_SHARE = 0.05
FEWEST_PERSON_SECONDS = 2
ENOUGH_SECONDS = 10
FEWEST_SECONDS_WITH_COUNT = 1  # It is less if someone has said how many people there are.
#: Over hours, a person's odd moments add up to a group of their own. So a group with less than this
#: share of the speech is no person if its similarity to a larger one is above the next value.
ODD_MOMENTS_SHARE = 0.02
ODD_MOMENTS_SIMILARITY = 0.35
#: Linkage needs the distance of every pair, so of hours of speech it gets an even sample.
MAX_LINKED_WINDOWS = 3000


class _Group(NamedTuple):
    """Windows that sound alike."""

    voice: Embedding
    seconds: float  # of speech


def people_in(windows: SpeechWindows, count: int | None = None) -> list[Embedding]:
    """Return each person's voice. With a `count`, so many are found if there are enough windows."""
    linkage = _Linkage(windows)
    groups = _merge_same_people(linkage.groups(GROUP_DISTANCE))
    people = _groups_that_are_people(groups)
    if count and len(people) < count:
        people = _largest_groups(linkage, groups, count)
    while len(people) > (count or limits.PEOPLE):
        people = _merged(people, *_closest_pair(people))
    return [person.voice for person in people]


class _Linkage:
    """The tree that average linkage makes of a recording's windows."""

    def __init__(self, windows: SpeechWindows) -> None:
        from scipy.cluster.hierarchy import linkage  # Importing scipy takes a second.

        all_seconds = windows.own_steps * STEP / RATE
        count = len(all_seconds)
        sampled = np.linspace(0, count - 1, min(count, MAX_LINKED_WINDOWS)).round().astype(int)
        self._embeddings = windows.embeddings[sampled]
        # The lengths are scaled up, so that the sample stands for all of the speech.
        self._seconds = all_seconds[sampled] * (all_seconds.sum() / all_seconds[sampled].sum())
        self._tree = linkage(self._embeddings, "average", "cosine") if count > 1 else None

    def groups(self, distance: float) -> list[_Group]:
        """Cut the tree at a cosine distance, and return its groups, the largest first."""
        from scipy.cluster.hierarchy import fcluster

        labels = np.ones(1) if self._tree is None else fcluster(self._tree, distance, "distance")
        groups = []
        for label in np.unique(labels):
            is_member = labels == label
            seconds = self._seconds[is_member]
            voice = mean_embedding(self._embeddings[is_member], seconds)
            groups.append(_Group(voice, seconds.sum()))
        return _largest_first(groups)


def _merge_same_people(groups: list[_Group]) -> list[_Group]:
    """Merge the two most similar groups for as long as they are one person."""
    while len(groups) > 1:
        first, second = _closest_pair(groups)
        if not are_one_person(groups[first].voice, groups[second].voice):
            break
        groups = _merged(groups, first, second)
    return groups


def _groups_that_are_people(groups: list[_Group]) -> list[_Group]:
    """Return the largest group, and each other that has enough speech to be a person."""
    all_seconds = sum(group.seconds for group in groups)
    min_seconds = np.clip(MIN_PERSON_SHARE * all_seconds, FEWEST_PERSON_SECONDS, ENOUGH_SECONDS)
    people = groups[:1]
    for group in groups[1:]:
        is_small = group.seconds < ODD_MOMENTS_SHARE * all_seconds
        similarity = max(group.voice @ person.voice for person in people)
        is_odd_moments = is_small and similarity > ODD_MOMENTS_SIMILARITY
        if group.seconds >= min_seconds and not is_odd_moments:
            people.append(group)
    return people


def _largest_groups(linkage: _Linkage, groups: list[_Group], count: int) -> list[_Group]:
    """Find `count` people where fewer stand out: among brief groups, or else in a finer cut."""
    finer_cuts = map(linkage.groups, (GROUP_DISTANCE, *FINER_DISTANCES))
    for candidates in chain([groups], finer_cuts):
        if len(candidates) >= count and candidates[count - 1].seconds >= FEWEST_SECONDS_WITH_COUNT:
            break
    return candidates[:count]


def _closest_pair(groups: list[_Group]) -> tuple[int, int]:
    """Return the indices of the two groups whose voices are the most similar."""
    voices = np.stack([group.voice for group in groups])
    similarities = voices @ voices.T
    np.fill_diagonal(similarities, -np.inf)
    first, second = np.unravel_index(similarities.argmax(), similarities.shape)
    return int(first), int(second)


def _merged(groups: list[_Group], first: int, second: int) -> list[_Group]:
    """Return the groups with those at these two indices made into one."""
    voices = np.stack([groups[first].voice, groups[second].voice])
    seconds = np.array([groups[first].seconds, groups[second].seconds])
    others = [group for index, group in enumerate(groups) if index not in (first, second)]
    return _largest_first([*others, _Group(mean_embedding(voices, seconds), seconds.sum())])


def _largest_first(groups: list[_Group]) -> list[_Group]:
    return sorted(groups, key=lambda group: group.seconds, reverse=True)

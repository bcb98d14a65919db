"""Clusters speaker embeddings, to find how many people they are of and each person's centre.

Two clusters are two people if their windows lie much further from the other cluster's windows than
from their own. That "separation" is a ratio, so it holds for any release of the encoder.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from csm_core import limits
from csm_core.recognition.embeddings import STRIDE_STEPS, WINDOW_STEPS, SpeechWindows

# Two clusters are one person up to MIN_SEPARATION, and two people above CLEAR_SEPARATION. In
# between, they are two people if they exceed SHARE_OF_MEDIAN times all pairs' median separation.
MIN_SEPARATION = 1.3
CLEAR_SEPARATION = 1.4
SHARE_OF_MEDIAN = 0.9
MAX_WEIGHT_PAIRS = 50  # a cluster's spread is weighted by its pairs of windows, up to this many

RELIABLE_STEPS = 30  # a shorter window's embedding can't be trusted (a step is 32 ms)
MIN_PERSON_STEPS = 70  # a cluster with less speech than this doesn't count as a person
MIN_OWN_SHARE = 0.25  # at least this share of a person's time lies outside others' windows
MAX_OVERLAPPING = WINDOW_STEPS // STRIDE_STEPS + 2  # neighbours that share a window's sound

# A window is a *repeat* of earlier sound if its similarity to an earlier window, which it doesn't
# overlap, exceeds this percentile of the similarities between overlapping neighbours.
REPEAT_PERCENTILE = 25
REPEAT_MEMORY = 2400  # how many earlier windows are searched for a repeat: ten minutes
REPEAT_BATCH = REPEAT_MEMORY // 10  # windows that are looked up at once

WINDOWS_PER_INITIAL_CLUSTER = 8
K_MEANS_ROUNDS = 8


class _Summary(NamedTuple):
    """What is needed of a cluster to compare it with another."""

    mean: np.ndarray  # of its embeddings; not a unit vector
    spread: float  # the mean cosine distance between those of its windows that share no sound
    pairs: int  # how many pairs of windows the spread was measured on


def people_in(windows: SpeechWindows, count: int | None = None) -> np.ndarray:
    """Return the centre of each person's embeddings, as (people, 256) unit vectors.

    With a `count`, that many people are found, if there are enough windows.
    """
    min_people = count or 1
    is_reliable = windows.steps >= RELIABLE_STEPS
    if is_reliable.sum() >= 2 * min_people:
        windows = windows.where(is_reliable)
    clustering = _Clustering(windows, count)
    while len(clustering.centres) > min_people:
        if not clustering.remove_one_cluster():
            break
        clustering.settle()
    return clustering.centres


def are_different_people(first: SpeechWindows, second: SpeechWindows) -> bool:
    """Return whether two sets of windows are of two different people."""
    first_summary = _summarise(_without_repeats(first))
    second_summary = _summarise(_without_repeats(second))
    return _separation(first_summary, second_summary) > MIN_SEPARATION


class _Clustering:
    """Starts with too many clusters, which are then removed one at a time."""

    def __init__(self, windows: SpeechWindows, count: int | None) -> None:
        self._count = count
        self._all = windows  # with the repeats, for measuring time
        self._unique = _without_repeats(windows)
        embeddings = self._unique.embeddings
        wanted = max(len(embeddings) // WINDOWS_PER_INITIAL_CLUSTER, count or 1, 2)
        clusters = min(wanted, limits.PEOPLE, len(embeddings))
        self.centres = _k_means(embeddings, _initial_centres(embeddings, clusters))

    def remove_one_cluster(self) -> bool:
        """Drop a cluster or merge two. Return False if each of them is a person who must stay."""
        labels = _nearest_centres(self._unique.embeddings, self.centres)
        clusters = [self._unique.where(labels == label) for label in range(len(self.centres))]

        sizes = [_covered_steps(cluster) for cluster in clusters]
        min_size = MIN_PERSON_STEPS / 2 if self._count else MIN_PERSON_STEPS
        if min(sizes) < min_size:
            self._remove_centre(int(np.argmin(sizes)))
            return True

        separations = _separations(clusters)
        closest = min(separations, key=separations.__getitem__)
        if separations[closest] > MIN_SEPARATION:
            mixed = _mixed_cluster(self._all, self.centres)
            if mixed is not None:
                self._remove_with_windows(mixed, labels)
                return True

        # If the other clusters differ clearly, a small separation is taken to be one person in two
        # moods. So the threshold rises with the median.
        median = np.median(list(separations.values()))
        threshold = np.clip(SHARE_OF_MEDIAN * median, MIN_SEPARATION, CLEAR_SEPARATION)
        if self._count or separations[closest] <= threshold:
            self._merge(closest, labels)
            return True
        return False

    def settle(self) -> None:
        """Move the centres that remain to the middles of their windows."""
        self.centres = _k_means(self._unique.embeddings, _normalised(self.centres))

    def _merge(self, pair: tuple[int, int], labels: np.ndarray) -> None:
        kept, removed = pair
        in_either = (labels == kept) | (labels == removed)
        self.centres[kept] = self._unique.embeddings[in_either].mean(0)
        self._remove_centre(removed)

    def _remove_with_windows(self, cluster: int, labels: np.ndarray) -> None:
        """Remove a cluster, and its windows too unless too few would be left for the count."""
        all_labels = _nearest_centres(self._all.embeddings, self.centres)
        self._all = self._all.where(all_labels != cluster)
        self._remove_centre(cluster)
        stays = labels != cluster
        if self._count is None or stays.sum() >= self._count:
            self._unique = self._unique.where(stays)

    def _remove_centre(self, cluster: int) -> None:
        self.centres = np.delete(self.centres, cluster, axis=0)


def _separations(clusters: list[SpeechWindows]) -> dict[tuple[int, int], float]:
    """Return the separation of every two clusters, by their indices."""
    summaries = [_summarise(cluster) for cluster in clusters]
    return {
        (first, second): _separation(summaries[first], summaries[second])
        for first, second in combinations(range(len(clusters)), 2)
    }


def _separation(first: _Summary, second: _Summary) -> float:
    """Return the mean distance between two clusters' windows, over the distance within them."""
    if not first.pairs and not second.pairs:
        return 0.0
    between = 1 - first.mean @ second.mean
    weights = np.minimum((first.pairs, second.pairs), MAX_WEIGHT_PAIRS)
    within = np.average((first.spread, second.spread), weights=weights)
    return float(between / within)


def _summarise(windows: SpeechWindows) -> _Summary:
    spans, embeddings = windows
    count = len(embeddings)
    # The square of the embeddings' sum holds each pair's similarity twice, and 1 for each window.
    total = embeddings.sum(0, dtype=np.float64)
    summed_similarity = (total @ total - count) / 2
    pairs = count * (count - 1) // 2
    # Windows that share sound are alike whoever speaks, so those pairs are taken out again.
    for lag in range(1, min(MAX_OVERLAPPING, count)):
        overlaps = spans[lag:, 0] < spans[:-lag, 1]
        summed_similarity -= _neighbour_similarities(embeddings, lag)[overlaps].sum()
        pairs -= int(overlaps.sum())
    spread = float(1 - summed_similarity / pairs) if pairs else 0.0
    return _Summary(embeddings.mean(0), spread, pairs)


def _neighbour_similarities(embeddings: np.ndarray, lag: int) -> np.ndarray:
    """Return the cosine similarity of each window to the one that comes `lag` windows later."""
    return np.einsum("nd,nd->n", embeddings[lag:], embeddings[:-lag])


def _without_repeats(windows: SpeechWindows) -> SpeechWindows:
    """Drop the windows whose sound has come before.

    Sound that comes twice would make a person seem less varied than they are, and so like several.
    """
    starts, stops = windows.spans.T
    embeddings = windows.embeddings
    overlaps_next = starts[1:] < stops[:-1]
    if not overlaps_next.any():
        return windows
    overlap_similarities = _neighbour_similarities(embeddings, lag=1)[overlaps_next]
    threshold = np.percentile(overlap_similarities, REPEAT_PERCENTILE)

    is_new: list[np.ndarray] = []
    for first in range(0, len(embeddings), REPEAT_BATCH):
        batch = slice(first, first + REPEAT_BATCH)
        remembered = slice(max(first - REPEAT_MEMORY, 0), batch.stop)
        # Both are (batch, remembered).
        is_earlier = stops[remembered] <= starts[batch, None]
        is_alike = embeddings[batch] @ embeddings[remembered].T > threshold
        is_new.append(~(is_alike & is_earlier).any(1))
    return windows.where(np.concatenate(is_new))


def _mixed_cluster(windows: SpeechWindows, centres: np.ndarray) -> int | None:
    """Return the cluster, if any, whose windows all straddle a change of speaker.

    Such a cluster has little time of its own, since those people's windows cover most of it.
    """
    all_steps = _covered_steps(windows)
    labels = _nearest_centres(windows.embeddings, centres)
    own_shares: list[float] = []
    for label in range(len(centres)):
        own_steps = all_steps - _covered_steps(windows.where(labels != label))
        cluster_steps = _covered_steps(windows.where(labels == label))
        own_shares.append(own_steps / max(cluster_steps, 1))
    if min(own_shares) >= MIN_OWN_SHARE:
        return None
    return int(np.argmin(own_shares))


def _covered_steps(windows: SpeechWindows) -> int:
    """Count the steps that lie in at least one of the windows."""
    starts, stops = windows.spans.T
    if not len(starts):
        return 0
    previous_stops = np.append(0, stops[:-1])
    return int((stops - np.maximum(starts, previous_stops)).sum())


def _initial_centres(embeddings: np.ndarray, count: int) -> np.ndarray:
    """Choose centres for k-means, each the average of three windows far from earlier centres."""
    smoothed = _normalised(
        embeddings + np.roll(embeddings, 1, axis=0) + np.roll(embeddings, -1, axis=0)
    )
    outliers = len(smoothed) // (20 * count)  # the very furthest windows, which are passed over
    centres = [smoothed[len(smoothed) // 2]]
    best_similarities = np.full(len(smoothed), -1.0)  # of each window to any centre so far
    while len(centres) < count:
        best_similarities = np.maximum(best_similarities, smoothed @ centres[-1])
        furthest_first = best_similarities.argsort()
        centres.append(smoothed[furthest_first[outliers]])
    return np.stack(centres)


def _k_means(embeddings: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Refine the centres by k-means on the unit sphere."""
    for _ in range(K_MEANS_ROUNDS):
        labels = _nearest_centres(embeddings, centres)
        membership = np.eye(len(centres), dtype=np.float32)[labels]  # (windows, clusters)
        # A trace of the old centre keeps an empty cluster where it is.
        centres = _normalised(membership.T @ embeddings + 1e-3 * centres)
    return centres


def _nearest_centres(embeddings: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the centre that is most like each embedding."""
    return (embeddings @ centres.T).argmax(1)


def _normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)

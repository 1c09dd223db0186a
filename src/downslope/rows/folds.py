"""Folds for cross-validation, as views over any home of rows. They hold a byte or two for each row, and no X."""

import heapq
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array, to_numpy
from downslope.caching import cached_property
from downslope.errors import InputError
from downslope.rows.base import Block, Rows
from downslope.rows.memory import LARGEST_BLOCK, MemoryRows
from downslope.rows.subset import subset
from downslope.rows.tensors import TensorRows

MOST_FOLDS = 1_000
ENOUGH_TESTED = 2_000  # rows
NO_PART = -1  # of a row of weight 0, which is neither fitted nor tested
NEVER_TESTED = -2  # the part that every fold fits


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows, cut into parts. Each fold tests one part, and fits the others or, in time, those before it.

        folds = Folds(rows, 5, stratified=True)
        for k in range(len(folds)):
            fit = fit_linear(folds.training(k), loss, replace(settings, cv=folds.within(k)))
            scores = score(fit, folds.test(k))

    `groups` or `times` is an array with a value for each row, in the order of the rows' blocks: any values that
    `np.unique` can sort, such as a category's codes or a date's days. Equal values always share a part. With neither,
    rows are dealt at random, and `stratified` gives each part its share of every class. The parts depend on the rows'
    order and the seed, never on where the rows live. There are fewer than `count` folds if there are too few rows,
    groups or times for so many. `counts` says how many rows each is, for making parts of groups or times alike in size.
    """

    rows: Rows
    count: int = 5
    random_state: Any = 0
    stratified: bool = False
    groups: Array | None = None
    times: Array | None = None
    counts: Array | None = None

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MOST_FOLDS:
            raise InputError(f"cv must be a number of folds from 2 to {MOST_FOLDS:,}, not {self.count!r}.")
        if self.groups is not None and self.times is not None:
            raise InputError("Folds can keep groups whole or follow time, but not both. Choose one.")
        for values in (self.groups, self.times):
            if values is not None and len(values) != self.rows.n_rows:
                raise InputError(f"There are {self.rows.n_rows:,} rows, but {len(values):,} groups or times for them.")

    @classmethod
    def of_splits(cls, rows: Rows, splits: Any) -> "Folds":
        """From one of scikit-learn's splitters, or its pairs of the fitted and the tested rows' places."""
        if hasattr(splits, "split"):
            splits = splits.split(np.empty((rows.n_rows, 0)), np.concatenate(list(rows.map(_targets))))
        try:
            pairs = [[np.arange(rows.n_rows)[places] for places in (train, test)] for train, test in splits]
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(f"cv must give pairs of the fitted and the tested rows' places: {error}") from None
        counted = np.concatenate(list(rows.map(partial(_classes, False)))) != NO_PART
        roles = np.zeros((rows.n_rows, len(pairs)), np.int8)  # in each fold: 1 if fitted, 2 if tested
        for fold, (train, test) in enumerate(pairs):
            roles[train, fold] = 1
            roles[test, fold] += 2
        roles = roles[:, (roles[counted] == 1).any(axis=0) & (roles[counted] > 1).any(axis=0)]
        kinds, places = np.unique(roles[counted], axis=0, return_inverse=True)
        if not kinds.size or kinds.max() > 2 or ((kinds == 2).sum(axis=0) != 1).any() or len(kinds) > MOST_FOLDS:
            raise InputError(
                "Each of cv's splits must fit some rows and test others, and the other splits must keep those tested "
                "rows together. KFold, StratifiedKFold, GroupKFold and TimeSeriesSplit with no gap do."
            )
        folds, parts = cls(rows, max(roles.shape[1], 2)), np.full(rows.n_rows, NO_PART, np.int16)
        parts[counted] = places.ravel()
        vars(folds).update(parts=parts, tested=kinds.argmax(axis=0), fitted=_with_special_parts(kinds.T == 1))
        return folds

    def __len__(self) -> int:
        return len(self.tested)

    @cached_property
    def parts(self) -> Array:
        """Each row's part: 0, 1, 2, ..., or NO_PART."""
        classes = self._classes()
        counted, rng = classes != NO_PART, np.random.default_rng(self.random_state)
        parts = np.full(len(classes), NO_PART, np.int16)
        counts = None if self.counts is None else self.counts[counted]
        if self.times is not None:
            parts[counted], what = _in_time(np.asarray(self.times)[counted], counts, self.count + 1), "different times"
        elif self.groups is not None:
            parts[counted], what = _by_group(np.asarray(self.groups)[counted], counts, self.count, rng), "groups"
        else:
            parts[counted], what = dealt(classes[counted], self.count, rng), "rows"
        if parts.max() < 1:
            only = "one sample" if what == "rows" else "one"
            raise InputError(f"Cross-validation needs at least 2 {what}, but there is only {only}.")
        return parts

    def _classes(self) -> Array:
        return np.concatenate(list(self.rows.map(partial(_classes, self.stratified))))

    @cached_property
    def tested(self) -> Array:
        """The part that each fold tests."""
        return np.arange(int(self.times is not None), self.parts.max() + 1)

    @cached_property
    def fitted(self) -> Array:
        """For each fold and part, whether the fold fits it. The last two columns stand for the parts -2 and -1."""
        parts, tested = np.arange(self.tested[-1] + 1), self.tested[:, None]
        return _with_special_parts(parts != tested if self.times is None else parts < tested)

    def uses(self, fold: int) -> tuple[Array, Array]:
        """How many times the fold fits each row, and how many times it tests it."""
        fitted, tested = self.fitted[fold][self.parts], self.parts == self.tested[fold]
        return (fitted, tested) if self.counts is None else (fitted * self.counts, tested * self.counts)

    def of_whole_rows(self) -> "Folds":
        """The same folds, of rows that have the same cost and lie each in one part."""
        return self

    def over(self, rows: Rows, parts: Array | None = None) -> "Folds":
        """The same folds, of the same rows in another form. `parts` may move some rows to NEVER_TESTED."""
        if rows.n_rows != self.rows.n_rows:
            raise InputError(f"The folds are of {self.rows.n_rows:,} rows, but {rows.n_rows:,} are being fitted.")
        folds, parts = replace(self, rows=rows), self.parts if parts is None else parts
        left = np.bincount(parts[parts >= 0], minlength=self.fitted.shape[1])[self.tested] > 0
        vars(folds).update(parts=parts, tested=self.tested[left], fitted=self.fitted[left])
        return folds

    def one_if_enough(self) -> "Folds":
        """The first fold alone, if it was dealt at random and tests enough rows, of each class, to choose by."""
        if not (self.groups is None and self.times is None and self.counts is None):
            return self
        classes = self._classes()
        sizes = np.bincount(classes[self.parts == self.tested[0]], minlength=classes.max() + 1)
        if sizes.min() * len(sizes) < ENOUGH_TESTED:
            return self
        folds = replace(self)
        vars(folds).update(parts=self.parts, tested=self.tested[:1], fitted=self.fitted[:1])
        return folds

    def training(self, fold: int) -> Rows:
        """Where X is large and in memory, the other rows stay, at weight 0, so that no pass copies anything."""
        kept = self.fitted[fold][self.parts]
        if isinstance(self.rows, TensorRows) or (
            isinstance(self.rows, MemoryRows) and self.rows.n_values * len(self) > 4 * LARGEST_BLOCK
        ):
            return self.rows.reweighted(to_numpy(self.rows.block.row_weights()) * kept)
        return subset(self.rows, kept)

    def test(self, fold: int) -> Rows:
        return subset(self.rows, self.parts == self.tested[fold])

    def within(self, fold: int) -> "Folds":
        """Folds of the same kind, of `training(fold)` alone: for choosing a penalty without the tested rows."""
        rows = self.training(fold)
        kept = slice(None) if rows.n_rows == self.rows.n_rows else self.fitted[fold][self.parts]
        labels = (None if each is None else np.asarray(each)[kept] for each in (self.groups, self.times, self.counts))
        return Folds(rows, self.count, self.random_state, self.stratified, *labels)


def _with_special_parts(fitted: Array) -> Array:
    return np.column_stack([fitted, np.tile([True, False], (len(fitted), 1))])


def _targets(block: Block) -> Array:
    return to_numpy(block.y)


def _classes(stratified: bool, block: Block) -> Array:
    classes = to_numpy(block.y).astype(np.int16) if stratified else np.zeros(block.X.shape[0], np.int16)
    return classes if block.weights is None else np.where(to_numpy(block.weights) > 0, classes, np.int16(NO_PART))


def dealt(classes: Array, n_parts: int, rng: np.random.Generator) -> Array:
    """Like cards, one class after another, so that parts differ by at most a row in each class and in all."""
    parts = np.empty_like(classes)
    cards = np.tile(np.arange(n_parts, dtype=np.int16), len(classes) // n_parts + 1)
    for value in range(classes.max(initial=0) + 1):
        members = classes == value
        hand, cards = np.split(cards, [np.count_nonzero(members)])
        parts[members] = rng.permutation(hand)
    return parts


def _by_group(groups: Array, counts: Array | None, n_parts: int, rng: np.random.Generator) -> Array:
    """Each group joins the part with the fewest rows, the largest groups first and equal ones in a random order."""
    places = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(places, counts)
    order = np.lexsort((rng.random(len(sizes)), -sizes))
    loads, parts = [(0, part) for part in range(n_parts)], np.empty(len(sizes), np.int16)
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, parts[group] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return parts[places]


def _in_time(times: Array, counts: Array | None, n_parts: int) -> Array:
    """Stretches of about as many rows each. A time goes where its middle row falls."""
    places = np.unique(times, return_inverse=True)[1]
    sizes = np.bincount(places, counts)
    stretches = (np.cumsum(sizes) - sizes / 2) * n_parts // sizes.sum()
    return np.unique(stretches, return_inverse=True)[1][places]

"""Which unknowns, or combinations of them, the records cannot tell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.identify.fitting.unknowns import Unknown

_UNTOLD = 0.4  # of the prior's variance, left along a direction
_INVOLVED = 0.01  # of an unknown's own variance, which lies along such directions
_SUPERSCRIPTS = {1: "", 2: "²", 3: "³"}


def undetermined(entries: Sequence[Unknown], covariance: np.ndarray) -> dict[tuple[str, ...], list[str]]:
    """Groups of names that can trade against one another, each with the products of them that are known."""
    widths = np.array([entry.width for entry in entries])
    variances, directions = np.linalg.eigh(covariance / widths / widths[:, None])
    loose = directions[:, variances > _UNTOLD]
    linked = np.abs(loose @ loose.T) > _INVOLVED
    linked &= linked.diagonal() & linked.diagonal()[:, None]
    for _ in range(len(entries).bit_length()):
        linked = linked @ linked
    found = {}
    for group in dict.fromkeys(tuple(np.flatnonzero(row).tolist()) for row in linked if row.any()):
        members = [entries[place] for place in group]
        shares, vectors = np.linalg.eigh((loose @ loose.T)[np.ix_(group, group)])
        known = _reduced(vectors[:, shares < 0.5].T / widths[list(group)])
        products = [_product(members, powers) for powers in known]
        found[tuple(entry.name for entry in members)] = list(filter(None, products))
    return found


def _reduced(rows: np.ndarray) -> np.ndarray:
    """In reduced row echelon form, so that each has as few names as can be."""
    rows = rows.copy()
    for number in range(len(rows)):
        sizes = np.abs(rows[number:]).max(axis=0)
        column = np.argmax(sizes > 0.2 * sizes.max())
        pivot = number + np.abs(rows[number:, column]).argmax()
        rows[[number, pivot]] = rows[[pivot, number]]
        rows[number] /= rows[number, column]
        rows -= np.outer(rows[:, column] * (np.arange(len(rows)) != number), rows[number])
    return rows


def _product(entries: Sequence[Unknown], powers: np.ndarray) -> str:
    """As in "k² / inertia", or nothing if it is no product of small whole powers."""
    for factor in (1, 2):
        whole = np.round(factor * powers).astype(int)
        used = [(entry, power) for entry, power in zip(entries, whole.tolist(), strict=True) if power]
        if np.abs(factor * powers - whole).max() < 0.03 and all(e.is_log and abs(p) <= 3 for e, p in used):
            above, below = (
                [entry.name + _SUPERSCRIPTS[abs(power)] for entry, power in used if power * sign > 0]
                for sign in (1, -1)
            )
            return " / ".join([" · ".join(above), *below])
    return ""

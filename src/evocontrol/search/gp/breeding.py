"""New formulas from old ones.

Most changes of form start close to no change at all: a small added term, a factor near 1, a power near 1, a limit
near the signal's size. A good formula then survives them, and tuning shows what they are worth.
"""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.formula.expression import EXPONENTS
from evocontrol.controllers.formula.trees import ARITY, CODES, CONSTANT, SPOW, VARIABLE, FormulaSpace, Trees
from evocontrol.search.gp.splicing import Span, Stock

DIGITS = 4  # significant ones, of a formula's constants
_CONSTANTS = (1e-18, 1e18)
_FRESH_TERMS = 64  # random subtrees that a generation's mutations draw from
_GROWTH_ROUNDS = 4  # of a first formula

Change = tuple[Span, list[Span]]  # what is cut out, and the pieces that replace it


def rounded(trees: Trees) -> Trees:
    """With constants of a few digits, so that the formula that is scored is short enough to print in full."""
    values, at = trees.values.copy(), np.flatnonzero(trees.tunable() & (trees.values != 0))
    numbers = values.take(at)
    numbers = np.copysign(abs(numbers).clip(*_CONSTANTS), numbers)
    numbers = np.where(trees.codes.take(at) == SPOW, abs(numbers).clip(*EXPONENTS), numbers)
    shift = DIGITS - 1 - np.floor(np.log10(abs(numbers)))
    up, down = 10.0 ** shift.clip(min=0), 10.0 ** (-shift).clip(min=0)  # whole powers of ten are exact
    values.put(at, np.rint(numbers * up / down) * down / up)
    return Trees(trees.codes, values)


class TreeBreeder:
    def __init__(self, space: FormulaSpace, rng: np.random.Generator) -> None:
        self.space, self.grammar, self.rng = space, space.grammar, rng
        self.allowed = np.isin(range(len(ARITY)), self.grammar.codes)
        self.variable_sizes = np.array(
            [*space.feature_sizes, *[np.median(space.feature_sizes)] * len(self.grammar.memory)]
        )
        self.sums, self.limits = self._codes_of("add", "sub"), self._codes_of("min", "max")
        self.unary, self.binary = (np.flatnonzero(self.allowed & np.equal(ARITY, arity)) for arity in (1, 2))
        scales, sums = self.allowed[CODES["mul"]], self.sums.size
        shares = {
            self._add_term: 4 * bool(scales and sums),
            self._modulate: 2 * bool(scales and sums),
            self._offset: 1 * bool(sums),
            self._remember: 2 * bool(scales and sums and self.grammar.memory),
            self._scale: 1 * scales,
            self._limit: 1 * bool(self.limits.size),
            self._combine: 2 * bool(self.binary.size),
            self._wrap: 3 * bool(self.unary.size),
            self._replace: 3,
            self._swap_operator: 1.5 * bool(self.grammar.operators),
            self._prune: 3,
            self._freeze: 1,
            self._keep: 4,
        }
        self._changes = [change for change, share in shares.items() if share]
        self._shares = np.array([share for share in shares.values() if share]) / sum(shares.values())

    def _codes_of(self, *names: str) -> np.ndarray:
        return np.array([CODES[name] for name in names if name in self.grammar.operators], int)

    def first(self, count: int) -> Trees:
        """Random formulas: a variable for each tree, scaled to its input, and then changed a few times."""
        grammar, rng = self.grammar, self.rng
        codes, values = np.zeros((count, grammar.length), np.int8), np.zeros((count, grammar.length))
        codes[:, : grammar.trees] = VARIABLE
        values[:, : grammar.trees] = rng.integers(len(grammar.variables), size=(count, grammar.trees))
        trees = Trees(codes, values)
        for _ in range(_GROWTH_ROUNDS):
            chosen = np.flatnonzero(rng.random(count) < 0.6)
            grown, kept = self.children(trees, chosen, rng.permutation(chosen))
            trees.codes[chosen[kept]], trees.values[chosen[kept]] = grown
        for tree, (size, start) in enumerate(zip(self.space.input_sizes, self.space.input_starts, strict=True)):
            for name, wanted in ("mul", True), ("add", start != 0):
                if wanted and name in grammar.operators:
                    stock = self.stock = Stock(trees, self.variable_sizes)
                    at = stock.roots(np.arange(count), tree + 1)[:, tree]
                    gains = self._signed(0.1, 30, at) * size / stock.scales[at]
                    constant = stock.new("constant", gains if name == "mul" else np.full(count, start))
                    whole = stock.subtree(at)
                    scaled, kept = self._valid([(whole, [self._node(name, at), constant, whole])])
                    trees.codes[kept], trees.values[kept] = scaled
        return rounded(trees)

    def children(self, pool: Trees, parents: np.ndarray, mates: np.ndarray) -> tuple[Trees, np.ndarray]:
        """A child of each of these formulas of the pool, if it fits; and the positions in `parents` that had one."""
        rng, length = self.rng, self.grammar.length
        terms = self._fresh_terms()
        stock = self.stock = Stock(Trees.joined([pool, terms]), self.variable_sizes)
        order = rng.permutation(len(parents))
        parents, mates = parents[order], mates[order]
        at = parents * length + rng.integers(stock.used[parents])
        # What a change brings in: part of the mate, part of the parent itself, or a fresh term.
        kind = rng.random(len(at))
        fresh = len(pool.codes) + rng.integers(len(terms.codes), size=len(at))
        donors = np.where(kind < 0.25, mates, np.where(kind < 0.4, parents, fresh))
        donor_nodes = donors * length + rng.integers(stock.used[donors])
        edges = np.cumsum([0, *rng.multinomial(len(at), self._shares)])
        changes = [
            change(at[a:b], donor_nodes[a:b]) for change, a, b in zip(self._changes, edges, edges[1:], strict=False)
        ]
        children, kept = self._valid(changes)
        unchanged = kept >= edges[-2]
        return rounded(self._nudged(children, np.where(unchanged, 0.5, 0.3 * (kept % 3 == 0)))), order[kept]

    def _valid(self, changes: list[Change]) -> tuple[Trees, np.ndarray]:
        children, fits = self.stock.spliced(changes)
        small = children.sizes() <= self.grammar.max_size + self._unread(children)
        valid = np.flatnonzero(small & self.allowed[children.codes].all(axis=1))
        return children.take(valid), np.flatnonzero(fits)[valid]

    def _unread(self, trees: Trees) -> np.ndarray | int:
        """How many memories each formula never reads. Each holds at least one node that does not count."""
        positions = range(len(self.grammar.features), len(self.grammar.variables))
        return sum(~((trees.codes == VARIABLE) & (trees.values == n)).any(axis=1) for n in positions)

    def _nudged(self, trees: Trees, chances: np.ndarray) -> Trees:
        """Each constant moved with its formula's chance, by a step whose size is drawn for the formula."""
        rng = self.rng
        rows, columns = np.nonzero(trees.tunable())
        steps = self._between(0.01, 1, chances)[rows] * rng.standard_normal(len(rows))
        factors = np.exp(steps) * np.where(rng.random(len(rows)) < 0.03, -1, 1)
        trees.values[rows, columns] *= np.where(rng.random(len(rows)) < chances[rows], factors, 1)
        return trees

    def _fresh_terms(self) -> Trees:
        """Small random terms: x, f(x), x ∘ y and x ∘ f(y)."""
        rng, length = self.rng, self.grammar.length
        codes, values = np.zeros((_FRESH_TERMS, length + 4), np.int8), np.zeros((_FRESH_TERMS, length + 4))
        has_binary = rng.random(_FRESH_TERMS) < 0.5 * bool(self.binary.size and length >= 4)
        has_unary = rng.random(_FRESH_TERMS) < 0.4 * bool(self.unary.size and length >= 4)
        rows, last = np.arange(_FRESH_TERMS), 2 * has_binary + has_unary
        codes[has_binary, 0] = self._pick(self.binary, rows[has_binary])
        codes[has_unary, last[has_unary] - 1] = self._pick(self.unary, rows[has_unary])
        codes[has_binary, 1] = codes[rows, last] = VARIABLE
        positions = rng.integers(len(self.variable_sizes), size=codes.shape)
        values[codes == VARIABLE] = positions[codes == VARIABLE]
        values[codes == SPOW] = self._between(0.3, 3, values[codes == SPOW])
        return Trees(codes[:, :length], values[:, :length])

    def _pick(self, options: np.ndarray, like: np.ndarray) -> np.ndarray:
        return options[(self.rng.random(len(like)) * len(options)).astype(int)]

    def _between(self, low: float, high: float, like: np.ndarray) -> np.ndarray:
        return low * (high / low) ** self.rng.random(len(like))

    def _signed(self, low: float, high: float, like: np.ndarray) -> np.ndarray:
        return np.copysign(self._between(low, high, like), self.rng.random(len(like)) - 0.5)

    def _node(self, codes: np.ndarray | str, like: np.ndarray) -> Span:
        return self.stock.new(codes, np.zeros(len(like)))

    def _times(self, factors: np.ndarray) -> list[Span]:
        return [self._node("mul", factors), self.stock.new("constant", factors)]

    # Each change gets the nodes at which to act, x, and the roots of the terms that it may bring in, t.

    def _add_term(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """x + c t"""
        stock, x = self.stock, self.stock.subtree(at)
        factors = self._signed(0.01, 2, at) * stock.scales[at] / stock.scales[donor_nodes]
        return x, [self._node(self.sums[:1], at), x, *self._times(factors), stock.subtree(donor_nodes)]

    def _modulate(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """x (c + t), with c large enough that t changes it only somewhat; scaled back, unless x is a constant."""
        stock, x = self.stock, self.stock.subtree(at)
        base = self._signed(0.3, 30, at) * stock.scales[donor_nodes]
        constant = stock.codes[at] == CONSTANT
        factors = np.where(constant, stock.values[at], 1) / base
        rest = [self._node("mul", at).where(~constant), x.where(~constant)]
        varying = [self._node(self.sums[:1], at), stock.new("constant", base), stock.subtree(donor_nodes)]
        return x, [*self._times(factors), *rest, *varying]

    def _remember(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """x + c m or x + c (t - m), where x is in an input's tree and m becomes a sum, a delay or a lag of t.

        A memory is of no use until it is both written and read, which separate changes would seldom arrange.
        """
        stock, grammar, rng = self.stock, self.grammar, self.rng
        starts, which = stock.roots(at // stock.length, grammar.trees), rng.integers(len(grammar.memory), size=len(at))
        x = stock.subtree(
            np.where(rng.random(len(at)) < 0.5, starts[:, 0], rng.integers(starts[:, 0], starts[:, grammar.inputs]))
        )
        old, term = stock.subtree(starts[np.arange(len(at)), grammar.inputs + which]), stock.subtree(donor_nodes)
        memory = stock.new("variable", which + float(len(grammar.features)))
        add, sub = self._node(self.sums[:1], at), self._node(self.sums[-1:], at)
        sums, lags = rng.random((2, len(at))) < 0.5
        lags &= ~sums
        factors = (
            self._signed(0.003, 1, at) * np.where(sums, 0.3, 30) * stock.scales[x.start] / stock.scales[donor_nodes]
        )
        reading = [add, x, *self._times(factors), sub.where(~sums), term.where(~sums), memory]
        easing = [*self._times(self._between(0.02, 0.7, at)), sub]
        writing = [add.where(sums | lags), memory.where(sums | lags), *(span.where(lags) for span in easing), term]
        return Span(x.start, old.stop), [*reading, Span(x.stop, old.start), *writing, memory.where(lags)]

    def _offset(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """x + c"""
        x, offsets = self.stock.subtree(at), self._signed(0.003, 2, at) * self.stock.scales[at]
        return x, [self._node(self.sums[:1], at), x, self.stock.new("constant", offsets)]

    def _scale(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """c x"""
        x = self.stock.subtree(at)
        return x, [*self._times(np.exp(self._signed(0.03, 3, at))), x]

    def _limit(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """min(x, c) or max(x, c)"""
        x, limits = self.stock.subtree(at), self._signed(0.03, 3, at) * self.stock.scales[at]
        return x, [self._node(self._pick(self.limits, at), at), x, self.stock.new("constant", limits)]

    def _combine(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """x ∘ t or t ∘ x"""
        x, term, leads = self.stock.subtree(at), self.stock.subtree(donor_nodes), self.rng.random(len(at)) < 0.7
        return x, [self._node(self._pick(self.binary, at), at), x.where(leads, term), term.where(leads, x)]

    def _wrap(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """f(x); or f(c x) / c, in which tanh and sin bend x only a little."""
        stock, x, codes = self.stock, self.stock.subtree(at), self._pick(self.unary, at)
        exponents = np.where(codes == SPOW, np.exp(self._signed(0.03, 1, at)), 0)
        gentle = ((codes == CODES["tanh"]) | (codes == CODES["sin"])) & (self.rng.random(len(at)) < 0.6)
        factors = self._between(0.2, 10, at) / stock.scales[at]
        outer = [span.where(gentle) for span in self._times(1 / factors)]
        inner = [span.where(gentle) for span in self._times(factors)]
        return x, [*outer, stock.new(codes, exponents), *inner, x]

    def _replace(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """t, or c t of the size of x"""
        stock, matched = self.stock, self.rng.random(len(at)) < 0.3
        factors = self._signed(0.3, 3, at) * stock.scales[at] / stock.scales[donor_nodes]
        factors = np.where(stock.codes[at] == CONSTANT, np.copysign(factors, stock.values[at]), factors)
        return stock.subtree(at), [*(span.where(matched) for span in self._times(factors)), stock.subtree(donor_nodes)]

    def _swap_operator(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """Another operator of as many operands, or for a leaf another variable."""
        arity = ARITY[self.stock.codes[at]]
        codes, values = np.full(len(at), VARIABLE), self._pick(np.arange(len(self.variable_sizes)), at) * (arity == 0.0)
        for count, options in (1, self.unary), (2, self.binary):
            codes[arity == count] = self._pick(options, at[arity == count])
        values = np.where(codes == SPOW, self._between(0.3, 3, at), values)
        return Span(at, at + 1), [self.stock.new(codes, values)]

    def _prune(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """One of the operands in place of the nearest operator."""
        stock = self.stock
        for _ in range(2):
            at = np.where((stock.codes[at] <= VARIABLE) & (at % stock.length > 0), at - 1, at)
        arity = ARITY[stock.codes[at]]
        first = at + (arity > 0)
        kept = np.where((arity == 2) & (self.rng.random(len(at)) < 0.5), stock.ends[first], first)
        return stock.subtree(at), [stock.subtree(kept)]

    def _freeze(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """A constant of the size of x."""
        return self.stock.subtree(at), [self.stock.new("constant", self._signed(0.3, 3, at) * self.stock.scales[at])]

    def _keep(self, at: np.ndarray, donor_nodes: np.ndarray) -> Change:
        """The same form, so that only its constants change. It must come last."""
        return Span(at, at), []

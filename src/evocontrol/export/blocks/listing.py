"""An outline as statements: a section for each block, with what only a slow block needs inside an `if`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from evocontrol.controllers.controller import Controller
from evocontrol.export.blocks.constants import Constants, Definition
from evocontrol.export.blocks.outline import Outline, Section, outlined
from evocontrol.export.text import comment, identifiers
from evocontrol.trace.statements import ATOM, LONGEST_INLINED, Language, Statements, Text, statements

_INDENT = "    "


class Syntax(NamedTuple):
    """What a listing needs of a language, besides its expressions."""

    remark: str  # of `text`
    when: tuple[str, ...]  # the lines before and after statements that run on a `condition`
    variable: tuple[str, str]  # declares a number, or a condition, that may change; of `name` and `value`
    change: str  # of `name` and `value`
    rounded: Callable[[Text], Text]  # a constant expression in the type of the arithmetic


class ListedLaw(NamedTuple):
    definitions: list[Definition]
    start: Statements
    step: Statements


def law_statements(
    controller: Controller,
    language: Language,
    syntax: Syntax,
    start: Sequence[Sequence[str]],
    step: Sequence[Sequence[str]],
    taken: Iterable[str],
) -> ListedLaw:
    """`start` and `step` spell the arguments of those graphs. No new name is one of the `taken`, in any case."""
    design = controller.design
    if not (found := outlined(controller)):
        return ListedLaw([], statements(design.start, language, *start), statements(design.step, language, *step))
    words = set(identifiers(list(taken)))

    def word(label: str) -> str:
        (own,) = identifiers([label])
        own = "N" * own[0].isdigit() + own
        while own in words:
            own += "_"
        words.add(own)
        return own

    constants = Constants(found.gains, word)
    stepping, starting = (
        _Listing(outline, language, syntax, constants, word).statements(arguments)
        for outline, arguments in ((found.step, step), (found.start, start))
    )
    return ListedLaw(constants.definitions, starting, stepping)


class _Statement(NamedTuple):
    heading: str
    every: int  # it runs when the blocks of this rate do
    name: str
    value: Text
    reads: frozenset[str]  # variables
    otherwise: str | None = None  # of a held value: what it is on the other steps


class _Listing:
    def __init__(
        self, outline: Outline, language: Language, syntax: Syntax, constants: Constants, word: Callable[[str], str]
    ) -> None:
        self._outline, self._language, self._syntax, self._constants = outline, language, syntax, constants
        self._word, self._known, graph = word, constants.of(outline), outline.graph
        needed, operations = graph.needed(), enumerate(graph.operations, graph.first_operation)
        self._live = {number: entry for number, entry in operations if number in needed and number not in self._known}
        # A held value is a choice, by whether a rate is due, between a new value and one from memory.
        self._held = {
            number: outline.due[operands[0]]
            for number, (name, operands) in self._live.items()
            if name == "where" and operands[0] in outline.due and operands[2] < sum(graph.arguments[:-1])
        }

    def _rates(self) -> dict[int, int]:
        """For each operation, the slowest rate on whose steps all its uses fall."""
        rates, needed_every = [1, *self._held.values()], dict.fromkeys(self._outline.graph.outputs, 1)
        needed_every |= dict.fromkeys(self._outline.due, 1)
        found = {}
        for number, (_, operands) in reversed(self._live.items()):
            found[number] = self._held.get(number) or max(rate for rate in rates if needed_every[number] % rate == 0)
            for operand in operands:
                needed_every[operand] = math.gcd(needed_every.get(operand, 0), found[number])
        return found

    def _in_order(self) -> Iterator[tuple[str, int]]:
        """Each operation under the heading of the first section that needs it, or whose value it holds."""
        graph, left = self._outline.graph, dict(self._live)
        for heading, values in [*self._outline.sections, Section("", graph.outputs)]:
            wanted = left.keys() & values
            for number in reversed(left):
                wanted.update(left[number][1] if number in wanted else ())
            for number in list(left):
                if number in wanted or (number in self._held and left[number][1][1] in wanted):
                    del left[number]
                    yield heading, number

    def statements(self, arguments: Sequence[Sequence[str]]) -> Statements:
        outline, language, graph, rates = self._outline, self._language, self._outline.graph, self._rates()
        used = {name for name, _ in self._live.values()}
        tables = {name: table for name, table in graph.tables_by_name.items() if name in used}
        uses = Counter([*graph.outputs, *(operand for _, operands in self._live.values() for operand in operands)])
        uses.update(operands[0] for name, operands in self._live.values() if name in tables)
        new_values = {self._live[number][1][1] for number in self._held}  # these go straight into what holds them
        texts = dict(enumerate(Text(name) for names in arguments for name in names))
        reads, found = dict[int, frozenset[str]](), list[_Statement]()

        def text(number: int) -> Text:
            if number not in self._known:
                return texts[number]
            spelled = self._constants.use(self._known[number])
            return self._syntax.rounded(spelled) if spelled else language.literal(self._known[number].value)

        for heading, number in self._in_order():
            name, operands = self._live[number]
            reads[number] = frozenset[str]().union(*(reads.get(operand, ()) for operand in operands))
            is_held, given = number in self._held, [*map(text, operands)]
            value = language.real(given[1]) if is_held else language.operation(name, given, tables)
            is_named = number in outline.names and number not in new_values
            if is_held or is_named or uses[number] > 1 or len(value.code) > LONGEST_INLINED:
                label = outline.names.get(number) or outline.spare_names.get(number)
                variable = self._word(label).lower() if label else f"v{len(found) + 1}"
                otherwise = given[2].code if is_held else None
                found.append(_Statement(heading, rates[number], variable, value, reads[number], otherwise))
                value, reads[number] = Text(variable, ATOM, value.is_condition), frozenset([variable])
            texts[number] = value
        due = {every: texts[number].code for number, every in outline.due.items() if number in texts}
        results = frozenset[str]().union(*(reads.get(output, ()) for output in graph.outputs))
        declared = [line for name, table in tables.items() for line in language.declared(name, table.entries)]
        outputs = [language.real(text(output)).code for output in graph.outputs]
        return Statements([*declared, *self._lines(found, due, results)], outputs, used)

    def _lines(self, found: list[_Statement], due: dict[int, str], results: frozenset[str]) -> Iterator[str]:
        syntax, done = self._syntax, 0
        for heading, section in groupby(found, lambda each: each.heading):
            yield from ["", syntax.remark.format(text=comment(heading))] * bool(heading)
            for every, group in groupby(section, lambda each: each.every):
                together = list(group)
                done += len(together)
                if every == 1:
                    yield from (self._language.assigned(each.name, each.value) for each in together)
                else:
                    yield from self._when(due[every], together, results.union(*(each.reads for each in found[done:])))
        yield from [""] * bool(self._outline.sections)

    def _when(self, condition: str, together: list[_Statement], read_later: frozenset[str]) -> Iterator[str]:
        syntax, body = self._syntax, []
        for each in together:
            if each.otherwise or each.name in read_later:
                first = each.otherwise or ("0" if each.value.is_condition else self._language.number(0.0))
                yield syntax.variable[each.value.is_condition].format(name=each.name, value=first)
                body.append(syntax.change.format(name=each.name, value=each.value.code))
            else:
                body.append(self._language.assigned(each.name, each.value))
        yield syntax.when[0].format(condition=condition)
        yield from (_INDENT + line for line in body)
        yield from syntax.when[1:]

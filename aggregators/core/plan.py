"""What an aggregator reads, derives and keeps, worked out from its metrics' declarations."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.options import difference
from aggregators.core.nodes import Node
from aggregators.inputs.batch import own_order
from aggregators.inputs.binding import Binder, Source
from aggregators.inputs.column_types import WEIGHT, ColumnType, Number, Remembering
from aggregators.inputs.elements import Elements
from aggregators.inputs.labels import Binary
from aggregators.inputs.named_columns import ColumnOrder
from aggregators.inputs.reader import Arrays, Field, Reader, shape_name, width_of
from aggregators.states.base import State
from aggregators.states.rows import Step
from aggregators.states.scores.buffers import Buffer, Exact

if TYPE_CHECKING:
    from aggregators.core.aggregator import Aggregator


class Plan:
    """The columns and states of one aggregator, each distinct one once. It holds no data, and never changes.

    The blank plan is made at construction, and finds the sources. The first batch then shows which of them
    are matrices, and whether the labels have an order of their own, and `for_batch` plans again.
    """

    def __init__(
        self,
        template: Any,
        blank: Plan | None = None,
        widths: Sequence[int] = (),
        categories: tuple[Any, ...] = (),
    ) -> None:
        self.template, self.is_blank = template, blank is None
        self.sources: list[Source] = [] if blank is None else blank.sources
        self.widths, self.categories = list(widths), categories

        # The metrics' declarations fill these in.
        self.reader = Reader(self.sources, self.widths, categories)
        self.steps: list[Step | None] = []  # how each column is derived; None for one that is read
        self.kept_reads: list[int] = []  # each column that `read` or `derive_at_once` returned, with repeats
        self.eager: list[int] = []  # derived columns that may raise, and so are computed inside `update`
        self.layout: list[State] = []
        self.why_unmergeable: str | None = None
        self.promises_whole_queries = False  # whether the caller must keep each query in one batch
        self._source_numbers = {(source.role, source.name): at for at, source in enumerate(self.sources)}
        self._columns: dict[Hashable, int] = {}
        self._memories: dict[tuple[ColumnType, int], int] = {}
        self._exact_widths: set[int] = set()
        self._ways_of_reading: set[Elements | None] = set()
        self.tree = Scope(self, self.layout).declare(template)

        if len(self._ways_of_reading) > 1:
            raise ValueError("all members must read tensors in one way; put one Elementwise around them all")
        self.elements = next(iter(self._ways_of_reading), None)  # how `Elementwise` makes rows of tensors
        self.reader.flexible -= self._exact_widths
        self.reader.skip_implied_checks()
        self.staged = list(dict.fromkeys(self.kept_reads))  # the columns of a batch that wait in a buffer
        self.weight_columns = [
            field.column for field in self.reader.fields if self.sources[field.source].role == "sample_weight"
        ]
        self.binder: Binder = Binder(self.sources) if blank is None else blank.binder
        self._last: Plan | None = None
        self._agreeing: WeakSet[Plan] = WeakSet()

    def for_batch(self, arrays: Arrays) -> Plan:
        """The plan for a first batch."""
        return self.for_widths(list(map(width_of, arrays)), own_order(arrays))

    def for_widths(self, widths: Sequence[int], categories: tuple[Any, ...] = ()) -> Plan:
        """The plan for batches of these widths and ordered labels. Copies of one template share it."""
        plan = self._last
        if plan is None or (plan.widths, plan.categories) != (list(widths), categories):
            plan = self._last = Plan(self.template, self, widths, categories)
        return plan

    def conflict(self, other: Plan) -> str | None:
        """Why aggregators with these blank plans cannot merge. Parts often share one: compare it once."""
        if other not in self._agreeing:
            if problem := self.why_unmergeable or difference(self.template, other.template):
                return problem
            self._agreeing.add(other)
        return None

    @property
    def memory_names(self) -> list[tuple[Any, ...]]:
        """What saved files call the things that each column type remembers: the column, and the type."""
        sources = self.sources
        return [(sources[at].role, sources[at].name, type(each).__name__) for each, at in self._memories]

    def memory(self, column_type: Remembering, source: int) -> int:
        """The number of what a column type remembers of a source."""
        number = self._memories.setdefault((column_type, source), len(self._memories))
        self.reader.memories[number : number + 1] = [column_type]
        return number

    def column(self, key: Hashable, step: Step | None) -> tuple[int, bool]:
        """The number of a column, and whether it is new."""
        number = self._columns.setdefault(key, len(self.steps))
        if new := number == len(self.steps):
            self.steps.append(step)
        return number, new


@dataclasses.dataclass
class Scope:
    """Where a metric declares its needs. Enclosing reports and wrappers pass their settings down in it."""

    plan: Plan
    layout: list[State]
    names: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # from `columns=`
    usual_names: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # a convention's; may be absent
    forced_names: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # these override `columns=`
    omit: bool = False
    elements: Elements | None = None
    within: tuple[Aggregator, ...] = ()  # outermost first, ending with the aggregator that is declaring
    buffer: Buffer = dataclasses.field(default_factory=Exact)  # for metrics that name none
    one_hot: bool = False  # whether a matrix of labels is one-hot, not multilabel
    above_zero: bool = False  # whether any label above 0 is positive
    labels_optional: bool = False  # whether a clustering may come without labels
    needs_whole_queries: str | None = None  # the name of a wrapper around us that cannot split a query

    def but(self, **settings: Any) -> Scope:
        return Scope(**vars(self) | settings)

    def declare(self, aggregator: Aggregator) -> Node:
        """Let an aggregator declare its columns and states. Returns the node that reads them."""
        names, omit = {**self.names, **(aggregator.columns or {})}, self.omit or aggregator._omits()
        self.plan.promises_whole_queries |= getattr(aggregator, "whole_queries", False)
        return aggregator._declare(self.but(names=names, omit=omit, within=(*self.within, aggregator)))

    def inside(self, aggregator: Aggregator, **settings: Any) -> tuple[tuple[State, ...], Node]:
        """Declare an aggregator with a state set of its own. Returns that set's layout, and the node."""
        layout: list[State] = []
        node = self.but(layout=layout, **settings).declare(aggregator)
        return tuple(layout), node

    def keep(self, state: State) -> int:
        """The position in the state set of this state, or of an equal one declared before."""
        # Saved files call it after the metric, and number a metric's states: "R2() 1", "R2() 2".
        metric = self.within[-1]._saved_name()
        before = sum(name.startswith(metric) for earlier in self.layout for name in earlier.serves)
        state.serves = (f"{metric} {before + 1}",)
        state.may_be_missing = any(each._gains_members for each in self.within)
        for position, earlier in enumerate(self.layout):
            if earlier.covers(state):
                earlier.include(state)
                earlier.serves += (
                    state.serves if earlier.key() == state.key() else (f"{state.serves[0]}, in part",)
                )
                earlier.may_be_missing &= state.may_be_missing
                return position
        self.layout.append(state)
        return len(self.layout) - 1

    def _name(self, role: str) -> Any:
        """The name of the column that plays a role here."""
        return self.forced_names.get(role) or self.names.get(role, self.usual_names.get(role, role))

    def _source(self, role: str) -> int:
        plan, name = self.plan, self._name(role)
        number = plan._source_numbers.setdefault((role, name), len(plan.sources))
        if number == len(plan.sources):
            assert plan.is_blank, "the blank plan must name every source"
            plan.sources.append(Source(role, name, required_in_tables=role in self.names))
            plan.widths.append(0)
        return number

    def refuse(self, role: str, problem: str) -> None:
        """Refuse the first batch for the shape of a column."""
        if not self.plan.is_blank:
            raise InputError(problem, column=self.plan.sources[self._source(role)].name)

    def is_matrix(self, role: str) -> bool:
        return bool(self.plan.widths[self._source(role)])

    def width(self, role: str) -> int:
        """The columns of a matrix, which every later batch must then have; 0 for a vector."""
        self.plan._exact_widths.add(source := self._source(role))
        return self.plan.widths[source]

    def matrix(self, role: str, holding: str, likely_width: int = 2) -> int:
        """Like `width`, for a column that must be a matrix."""
        if not self.width(role):
            self.refuse(role, f"has one value a row; pass a matrix with {holding}")
            self.plan.widths[self._source(role)] = likely_width
        return self.width(role)

    def same_width(self) -> int:
        """The width of `y_true` and of `y_pred`, which must be equal."""
        true, predicted = self.width("y_true"), self.width("y_pred")
        if true != predicted:
            self.refuse(
                "y_pred", f"has {shape_name(predicted)}, but the labels have {shape_name(true)}; match them"
            )
        return true

    def stands_alone(self, role: str) -> None:
        """Say that a column has no labels beside it, so a second argument of `update` is a mistake."""
        self.plan.sources[self._source(role)].stands_alone = True

    def categories(self) -> tuple[Any, ...]:
        """The labels' own order, if the first batch had ordered categories other than sorted numbers."""
        for role in "y_true", "y_pred":
            self.plan.sources[self._source(role)].is_ordinal = True
        return self.plan.categories

    def read(
        self,
        role: str,
        column_type: ColumnType,
        *,
        matrix: bool = False,
        optional: bool = False,
        memory_of: str | None = None,
        id_lists: str | None = None,
    ) -> int:
        """The column that holds a source, checked as this type.

        `memory_of` shares another role's labels. `id_lists` is the role of the lists that may take its place.
        """
        column = self.check(role, column_type, matrix=matrix, optional=optional, memory_of=memory_of)
        if self.plan.is_blank:
            lists = None if id_lists is None else self.names.get(id_lists, id_lists)
            self.plan.sources[self._source(role)].id_lists.add(lists)
        self.plan.kept_reads.append(column)
        return column

    def check(
        self,
        role: str,
        column_type: ColumnType,
        *,
        matrix: bool = False,
        optional: bool = False,
        memory_of: str | None = None,
    ) -> int:
        """Like `read`, for a rule that each batch must meet, though no state reads the column."""
        plan, number = self.plan, self._source(role)
        if matrix:
            plan.reader.flexible.add(number)
        elif plan.widths[number]:
            self.refuse(role, f"has {shape_name(plan.widths[number])}; pass one value a row")
        if plan.is_blank:
            source = plan.sources[number]
            source.required |= not optional
            source.omits &= self.omit or column_type.keeps_missing
            source.holds_keys |= column_type.holds_keys
        elif not optional:
            plan.reader.needed.add(number)
        memory = None
        if isinstance(column_type, Remembering):
            memory = plan.memory(column_type, self._source(memory_of) if memory_of else number)
        column, new = plan.column((number, column_type, memory), None)
        if new:
            plan.reader.fields.append(Field(column, number, column_type, memory))
        if role in ("y_true", "y_pred"):
            plan._ways_of_reading.add(self.elements)
        if not plan.is_blank:
            self._pair_by_name(number, column_type)
        return column

    def _pair_by_name(self, source: int, column_type: ColumnType) -> None:
        """Say what a source's column names must agree with: `classes`, `pos_label`, or the labels."""
        plan, options = self.plan, vars(self.within[-1])
        labels = plan._source_numbers.get(("y_true", self._name("y_true")))
        role, rules = plan.sources[source].role, plan.reader.name_rules
        if plan.widths[source]:
            memory = plan.memory(ColumnOrder(), source if labels is None else labels)
            class_lists = rules.add_matrix(source, memory)
            if options.get("classes"):
                class_lists.add(tuple(options["classes"]))
            elif "classes" in options and labels is not None and not plan.widths[labels]:
                class_lists.add(None)
        elif role == "y_pred" and isinstance(column_type, Number) and "pos_label" in options:
            two_labels = Binary(options["pos_label"]), -1 if labels is None else labels
            rules.add_lone_score(source, options["pos_label"], plan._memories.get(two_labels))

    @property
    def weights(self) -> int:
        """The column of row weights."""
        return self.read("sample_weight", WEIGHT, optional=True)

    def derive(self, function: Callable[..., Array], *inputs: int, **constants: Hashable) -> int:
        """A column computed from others, block by block. The function must not fail or change inputs."""
        step = Step(partial(function, **constants) if constants else function, inputs)
        return self.plan.column((function, inputs, *constants.items()), step)[0]

    def derive_at_once(self, function: Callable[..., Array], *inputs: int, **constants: Hashable) -> int:
        """Like `derive`, but computed inside `update`: for users' functions and checks that may raise."""
        column = self.derive(function, *inputs, **constants)
        if column not in self.plan.eager:
            self.plan.eager.append(column)
        self.plan.kept_reads.append(column)
        return column

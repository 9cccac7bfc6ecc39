"""Several files as one input."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from aggregators.cli.errors import EmptyFile, Problem, say
from aggregators.cli.request import Request, Roles
from aggregators.cli.rows import advice, labels
from aggregators.cli.rows.columns import Columns


class Files:
    """The files that have rows, each opened in its turn. Spark leaves empty ones among its parts."""

    def __init__(
        self, paths: Sequence[str], request: Request, typed: Roles, optional: Collection[str] = ()
    ) -> None:
        self._paths, self._request, self._typed, self._optional = paths, request, typed, optional
        self._rest = self._opened()
        self.first = next(self._rest)
        self._absent = self.first.absent()

    def _opened(self) -> Iterator[Columns]:
        roles, without_rows = None, None
        for path in self._paths:
            try:
                columns = Columns(path, self._request, self._typed, roles, self._optional)
            except EmptyFile as empty:
                if roles is None and without_rows is None and path == self._paths[-1]:
                    raise
                say(str(empty))
                continue
            if columns.has_rows:
                roles = columns.roles
                yield columns
            else:
                without_rows = columns
        if roles is None and without_rows:
            yield without_rows

    def __iter__(self) -> Iterator[Columns]:
        """A column that JSON's first rows lack must turn up by the end of the last file."""
        if self._absent and self.first.source.is_pipe:
            say(f"no row has had the column {' or '.join(map(repr, self._absent))} so far")
        for columns in chain([self.first], self._rest):
            yield columns
            self._absent = {name: role for name, role in self._absent.items() if name in columns.absent()}
        if self._absent:
            name, role = next(iter(self._absent.items()))
            raise Problem(advice.no_column(name, role, self.first.header), file=self.first.source.name)

    def first_values(self, role: str) -> labels.Sample:
        names = self.first.roles.get(role, ())
        return self.first.first_values(names[0]) if len(names) == 1 else labels.Sample()

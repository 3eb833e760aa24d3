"""The tree of runs. Only the rows in view are drawn, so their number costs nothing."""

import time
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from retinue import wording
from retinue.cli.dashboard.fleet import Fleet, Row, needs
from retinue.cli.views import question_in
from retinue.library.monitor import Monitor, Record
from retinue.texts import inert, one_line

_STYLES = {"question": "bold yellow", "conflict": "bold magenta", "failed": "bold red", "running": "cyan"}
_STYLES |= {"completed": "green", "interrupted": "bold yellow", "partial": "bold yellow", "waiting": "blue"}
_STATE_WIDTH = 13
_FIGURES = "{:>7} {:>6} {:>8}"


def columns(width: int, name: str, state: str, doing: str, *figures: str) -> list[str]:
    right = _FIGURES.format(*figures)
    room = max(width - _STATE_WIDTH - len(right) - 3, 2)
    widths = room - room * 9 // 20, _STATE_WIDTH, room * 9 // 20
    return [*map(_fitted, (name, state, doing), widths), right]


def _fitted(text: str, size: int) -> str:
    return f"{set_cell_size(text, size)} " if cell_len(text) <= size else f"{set_cell_size(text, size - 1)}… "


class RunTree(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("home", "move(-1000000)", show=False),
        Binding("end", "move(1000000)", show=False),
        Binding("right", "fold(True)", show=False),
        Binding("left", "fold(False)", show=False),
    ]

    class Moved(Message):
        pass

    def __init__(self, monitor: Monitor, fleet: Fleet) -> None:
        super().__init__()
        self.cursor = 0
        self.selected: Record | None = None
        self._monitor = monitor
        self._fleet = fleet

    def show(self) -> None:
        """The cursor stays on its run when others come and go, so that no key acts on the wrong one."""
        ids = (n for n, row in enumerate(self._fleet.rows) if self.selected and row.record.id == self.selected.id)
        self.virtual_size = Size(0, len(self._fleet.rows))
        self._place(next(ids, self.cursor))

    def _place(self, position: int) -> None:
        rows = self._fleet.rows
        before = self.cursor
        self.cursor = max(min(position, len(rows) - 1), 0)
        self.selected = rows[self.cursor].record if rows else None
        if self.cursor != before:
            self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)
        self.refresh()

    def go_to(self, position: int) -> None:
        if position >= len(self._fleet.rows) - 1:
            self._place(position)
            self._fleet.load_older()
            self.show()
        else:
            self._place(position)
        self.post_message(self.Moved())

    def action_move(self, steps: int) -> None:
        self.go_to(self.cursor + steps)

    def action_fold(self, is_open: bool) -> None:
        if not self.selected:
            return
        if is_open or self._fleet.rows[self.cursor].is_open:
            self._fleet.set_open(self.selected, is_open)
            self.show()
        elif parent := self.selected.parent:
            self.go_to(next(n for n, row in enumerate(self._fleet.rows) if row.record.id == parent))

    def on_click(self, event: events.Click) -> None:
        self.go_to(event.y + self.scroll_offset.y)

    def render_line(self, y: int) -> Strip:
        position = y + self.scroll_offset.y
        width = self.scrollable_content_region.width
        plain = self.rich_style
        if position >= len(self._fleet.rows):
            hint = ' Nothing has run yet. Try: retinue run "Explain this project"' if position == 0 else ""
            return Strip([Segment(set_cell_size(hint, width), plain)])
        row = self._fleet.rows[position]
        need = needs(row.record)
        is_cursor = position == self.cursor
        state = Style.parse(_STYLES.get(need or row.record.state, "dim"))
        styles = Style(bold=not row.depth), state, state if need else Style(dim=True), Style()
        cells = zip(columns(width, *self._cells(row, is_cursor=is_cursor)), styles, strict=True)
        return Strip([Segment(text, plain + (Style(reverse=True) if is_cursor else style)) for text, style in cells])

    def _cells(self, row: Row, *, is_cursor: bool) -> list[str]:
        record = row.record
        need = needs(record)
        name = record.id[:8]
        if record.parent:
            name = "" if record.name.startswith("task-") else f"{record.name}:"
        fold = {True: "▾", False: "▸", None: " "}[row.is_open]
        doing = self._monitor.activity(record)
        if need == "question":
            doing = question_in(doing)
        began = record.started or record.created
        return [
            f"{'>' if is_cursor else ' '}{'  ' * row.depth}{fold} {inert(one_line(f'{name} {record.title}', 200))}",
            f"{'?' if need == 'question' else '!'} {need}" if need else f"  {record.state}",
            inert(one_line(doing, 200)),
            wording.duration((record.finished or time.time()) - began) if record.started else "",
            wording.tokens(record.usage),
            wording.cost(record.usage) or "-",
        ]

"""A progress bar on a terminal, once a job has run long enough to need one."""

import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from downslope.descent import Step
    from downslope.settings import Callback

PATIENCE = 1.0  # seconds


class Progress:
    """The job only sets numbers here. Rich's own thread draws them, so a fast loop loses no time."""

    def __init__(self, wanted: bool = True) -> None:
        self.shown = wanted and sys.stderr.isatty()
        self._set("Reading", 0, None, in_bytes=True)
        self._finished = threading.Event()
        self._drawer = threading.Thread(target=self._draw, daemon=True)

    def _set(self, activity: str, done: int, total: int | None, in_bytes: bool = False) -> None:
        self.activity, self.done, self.total, self.in_bytes = activity, done, total, in_bytes
        self.last_step: Step | None = None

    def reading(self, done: int, total: int) -> None:
        self._set("Reading", done, total, in_bytes=True)

    def begin(self, activity: str, total: int | None = None) -> None:
        self._set(activity, 0, total)

    def advance(self, activity: str, done: int, total: int) -> None:
        self._set(activity, done, total)

    def step(self, step: "Step") -> None:
        """A callback for a descent."""
        self.done, self.last_step = step.iteration, step

    def around(self, callback: "Callback | None") -> "Callback | None":
        """A callback for a descent that shows each step, and then calls the user's own."""
        if not self.shown:
            return callback

        def both(step: "Step") -> bool | None:
            self.step(step)
            return None if callback is None else callback(step)

        return both

    def __enter__(self) -> "Progress":
        if self.shown:
            self._drawer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()
        if self.shown:
            self._drawer.join()

    def _draw(self) -> None:
        if self._finished.wait(PATIENCE):
            return
        from rich import progress as rich
        from rich.console import Console
        from rich.filesize import decimal

        with rich.Progress(
            "{task.description}",
            rich.BarColumn(20),
            "{task.fields[amount]}",
            "{task.fields[left]}",
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            activity = None
            while True:
                if activity != self.activity:
                    for old in bar.task_ids:
                        bar.remove_task(old)
                    task = bar.add_task(activity := self.activity, total=self.total, amount="", left="")
                step, seconds = self.last_step, bar.tasks[0].time_remaining
                amount = f"iteration {step.iteration:,}, cost {step.cost:.8g}" if step else ""
                amount = f"{decimal(self.done)} of {decimal(self.total or 0)}" if self.in_bytes else amount
                left = f"{seconds // 60:.0f}:{seconds % 60:02.0f} left" if seconds else ""
                bar.update(task, completed=self.done, total=self.total, amount=amount, left=left, refresh=True)
                if self._finished.wait(0.2):
                    return

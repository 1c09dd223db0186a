"""A progress bar on a terminal, once a job has run long enough to need one."""

import sys
import threading
from collections.abc import Callable
from typing import Any

PATIENCE = 1.0  # seconds


class Progress:
    """The job only sets numbers here. Rich's own thread draws them, so a fast loop loses no time."""

    def __init__(self, wanted: bool = True) -> None:
        self.shown = wanted and sys.stderr.isatty()
        self.activity, self.done, self.total, self.in_bytes = "Reading", 0, None, True
        self.detail: Any = ""
        self._finished = threading.Event()
        self._drawer = threading.Thread(target=self._draw, daemon=True)

    def reading(self, done: int, total: int) -> None:
        self.activity, self.done, self.total, self.in_bytes = "Reading", done, total, True  # type: ignore[assignment]

    def begin(self, activity: str, total: Any = None) -> None:
        self.activity, self.done, self.total, self.in_bytes, self.detail = activity, 0, total, False, ""

    def advance(self, activity: str, done: int, total: int) -> None:
        self.activity, self.done, self.total, self.detail = activity, done, total, ""  # type: ignore[assignment]

    def step(self, step: Any) -> None:
        """A callback for a descent."""
        self.done, self.detail = step.iteration, step

    def around(self, callback: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
        """A callback for a descent that shows each step, and then calls the user's own."""
        if not self.shown:
            return callback

        def both(step: Any) -> Any:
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

        columns = ["{task.description}", rich.BarColumn(20), "{task.fields[amount]}", "{task.fields[left]}"]
        settings: Any = {"transient": True, "auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
        with rich.Progress(*columns, console=Console(stderr=True), **settings) as bar:  # type: ignore[arg-type]
            activity = None
            while True:
                if activity != self.activity:
                    for old in bar.task_ids:
                        bar.remove_task(old)
                    task = bar.add_task(activity := self.activity, total=self.total, amount="", left="")
                step, seconds = self.detail, bar.tasks[0].time_remaining
                amount = f"iteration {step.iteration:,}, cost {step.cost:.8g}" if step else ""
                amount = f"{decimal(self.done)} of {decimal(self.total or 0)}" if self.in_bytes else amount
                left = f"{seconds // 60:.0f}:{seconds % 60:02.0f} left" if seconds else ""
                bar.update(task, completed=self.done, total=self.total, amount=amount, left=left, refresh=True)
                if self._finished.wait(0.2):
                    return

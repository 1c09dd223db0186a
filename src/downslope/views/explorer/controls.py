"""What the controls hold, as the page has it: mostly text."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from downslope.costs import CLASS_LOSSES, NUMBER_LOSSES
from downslope.descent import Momentum
from downslope.errors import InputError
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import Origin
from downslope.views.explorer.lessons import Lesson, Value, Values
from downslope.views.explorer.question import Boxes, column_names
from downslope.views.explorer.table_boxes import BOXES, as_text

LOSSES = ("usual", *("quantile:0.9" if name == "quantile" else name for name in NUMBER_LOSSES), *CLASS_LOSSES)


@dataclass(frozen=True)
class Controls:
    """Each field has its control's id."""

    source: str = ""
    target: str | None = None
    features: list[str] = field(default_factory=list)
    formula: str = ""
    loss: str = "usual"
    typed_loss: str = ""
    size: str = ""
    boxes: dict[str, str] = field(default_factory=lambda: dict.fromkeys(BOXES, ""))  # each is a control
    rules: list[str] = field(default_factory=lambda: ["gd"])
    rate: str = ""
    slider: int | None = None  # the stop that stands for the rate
    momentum: str = str(Momentum.beta)
    momentum_slider: float = Momentum.beta
    batch_size: str = ""
    iterations: str = "100"
    standardize: list[str] = field(default_factory=list)
    start: str = ""
    across: str | None = None
    up: str | None = None
    view: str = "map"
    # These two have no control to type in.
    home: str | None = None  # after a click on the map, the start that it was framed for
    own_rates: list[str] = field(default_factory=list)  # as "adam=0.3": what cures gave single runs of a race

    def values(self) -> Values:
        values = asdict(self)
        boxes = values.pop("boxes")
        return {**values, **boxes}

    def changed(self, values: Mapping[str, Value]) -> "Controls":
        """None stands for a control's usual value."""
        given = {name: USUAL[name] if value is None else value for name, value in values.items()}
        boxes = {name: given.pop(name, text) for name, text in self.boxes.items()}
        return replace(self, boxes=boxes, **given)  # type: ignore[arg-type]

    def differences(self, other: "Controls") -> Values:
        """These controls' values, where the other's differ."""
        others = other.values()
        return {name: value for name, value in self.values().items() if value != others[name]}

    @property
    def filled_boxes(self) -> Boxes:
        return tuple((name, text.strip()) for name, text in self.boxes.items() if text.strip())


USUAL = Controls().values()
ON_PAGE = {name: value for name, value in USUAL.items() if name not in ("home", "own_rates")}
SLIDERS = ("slider", "momentum_slider")  # they repeat a box, so an address leaves them out


def opening(source: str, lesson: Lesson) -> Controls:
    """The controls that a lesson or a table starts with."""
    boxes = {name: as_text(value) for name, value in lesson.options.items() if name in BOXES}
    controls = Controls(source).changed({**boxes, **lesson.controls})
    if controls.loss not in LOSSES:
        controls = replace(controls, loss="usual", typed_loss=controls.loss)
    if lesson.has_target:
        with suppress(InputError):  # it comes again when the table is fitted
            names = Names(column_names(lesson, controls.filled_boxes), Origin(lesson.title))
            target = names.all[-1] if controls.target is None else names.find(controls.target)
            controls = replace(controls, target=target)
            controls = replace(controls, features=names.find_all(controls.features))
    return controls

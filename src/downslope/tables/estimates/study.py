"""What only a model's description needs. It is worked out when first asked for, and saved with the model."""

from dataclasses import dataclass, field

from downslope.arrays import Array
from downslope.tables.estimates.profiles import Profile


@dataclass(frozen=True)
class Statement:
    subject: str  # such as a column's name
    text: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}"


@dataclass(frozen=True, eq=False)
class Unseen:
    """Scores from a cross-validation that nobody asked for, because those of the fitted rows would flatter."""

    n_rows: int
    scores: dict[str, float]
    confusion: Array | None


@dataclass(frozen=True, eq=False)
class Study:
    n_rows: int  # that it rests on
    findings: list[Statement] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)  # the largest first
    unseen: Unseen | None = None

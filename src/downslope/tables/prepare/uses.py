"""What the options ask of each of a table's columns, by the names that its header gives them."""

from dataclasses import dataclass, replace

from downslope.costs import columns_of, declared
from downslope.costs.names import PARAMETRIC_LOSSES
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.curve.model import Curve
from downslope.tables.design.encoding import ROLES
from downslope.tables.design.terms.formula import ModelFormula, read_formula
from downslope.tables.options import Options
from downslope.tables.prepare.curves import read_curve
from downslope.tables.reading.names import Names
from downslope.tables.reading.request import Request
from downslope.text import listing

WEIGHING = ("weights", "counts", "trials")  # the roles whose product is a row's weight


@dataclass(frozen=True)
class Uses:
    roles: dict[str, str]  # the column of each of `ROLES` that has one
    labelled: dict[str, str]  # those that say which rows go together, by their purpose
    loss_columns: list[str]
    features: list[str]  # some may yet prove useless
    asked_for: list[str]  # those features that the user named
    baselines: dict[str, str]  # each level by its column
    term_baselines: dict[str, str]  # and by its term, such as month(day)
    formula: ModelFormula | None
    curve: Curve | None

    @property
    def weighing(self) -> list[str]:
        return [self.roles[role] for role in WEIGHING if role in self.roles]

    @property
    def needed(self) -> list[str]:
        """A row that lacks one of these is of no use, whatever is done about gaps in the features."""
        return [*self.roles.values(), *self.labelled.values(), *self.loss_columns]

    def request(self, names: Names, options: Options) -> Request:
        """What the reader is asked for."""
        categorical = [*names.find_all(options.categorical), *self.baselines]
        numeric = names.find_all(options.numeric)
        if both := [name for name in numeric if name in categorical]:
            raise InputError(f"{named('numeric')} and {named('categorical')} both name {both[0]}.")
        quantities = [*self.roles.values(), *self.loss_columns]
        clocks = []
        if self.formula:
            categorical += [name for name in self.formula.categorical if name not in numeric]
            quantities += self.formula.computed
            clocks = [name for factor in self.formula.factors for name in factor.of.clocks]
        if self.curve:
            quantities += self.features
        return Request(
            list(dict.fromkeys([*self.features, *self.needed])),
            self.roles.get("target"),
            categorical,
            numeric,
            quantities=quantities,
            groups=_groups(self.labelled),
            clocks=clocks,
            seek_dates=options.needs_time and "split_time" not in self.labelled,
        )


def find_uses(names: Names, options: Options) -> Uses:
    roles = {role: names.find(name) for role in ROLES if (name := getattr(options, role)) is not None}
    labelled = _labelled(names, options)
    asked_for, ignored = names.find_all(options.features), names.find_all(options.ignore)
    loss_columns = [_read_by_loss(names, name) for name in columns_of(options.loss, options.loss_parameters)]
    if options.event is not None:
        loss_columns.append(names.find(options.event))
    if both := [name for name in options.loss_parameters if name in names.all]:
        raise InputError(f"{both[0]} is a column, so it can't be a parameter too. Give the parameter another name.")
    taken = {*roles.values(), *_groups(labelled), *loss_columns}

    formula = curve = None
    term_baselines: dict[str, str] = {}
    if options.formula is not None:
        formula = _formula(options.formula, names, options, roles.get("target"), ignored, taken)
        if formula.target:
            roles = {"target": formula.target.of.inputs[0], **roles}
        asked_for = formula.named
        term_baselines = formula.baselines_in(options.baselines)
    if options.curve is not None:
        curve, asked_for = read_curve(options.curve, names, roles.get("target"), options.settings)
        ignored = []
    baselines = {names.find(name): level for name, level in options.baselines.items() if name not in term_baselines}

    target = roles.get("target")
    if target is None and options.kind.has_target:
        raise InputError(
            f"Name the column to predict with {named('target')}. The columns are {listing(names.all, 12)}."
        )
    if target in [*asked_for, *(name for role, name in roles.items() if role != "target")]:
        raise InputError(f"{target} is the target, so it can't also help to predict it.")
    if options.event is not None and loss_columns[-1] in (target, *asked_for):
        raise InputError(
            f"{loss_columns[-1]} says whether the event happened, so it can't be the target or predict it."
        )
    if target and not options.kind.has_target:
        ignored.append(roles.pop("target"))

    if formula:
        features = formula.inputs
    elif asked_for:
        features = [name for name in asked_for if name not in ignored]
    else:
        skipped = taken.union(ignored)
        features = [name for name in names.all if name not in skipped]
    return Uses(roles, labelled, loss_columns, features, asked_for, baselines, term_baselines, formula, curve)


def _labelled(names: Names, options: Options) -> dict[str, str]:
    of_splits = {purpose: names.find(name) for purpose, name in options.labels.items()}
    clusterings = names.find_all(options.cluster)
    if len(clusterings) > 2:
        raise InputError(f"Errors can be clustered by one column or two, not by {len(clusterings)}.")
    return of_splits | dict(zip(("cluster", "second_cluster"), clusterings, strict=False))


def _groups(labelled: dict[str, str]) -> list[str]:
    return [name for purpose, name in labelled.items() if purpose != "split_time"]


def _formula(
    text: str, names: Names, options: Options, target: str | None, ignored: list[str], taken: set[str]
) -> ModelFormula:
    formula = read_formula(text, names, target, taken.union(ignored))
    if both := [name for name in formula.named if name in ignored]:
        raise InputError(f"{named('formula')} and {named('ignore')} both name {both[0]}.")
    options.kind.check_formula(formula)
    loss = declared(options.loss)
    if formula.transformed and loss in PARAMETRIC_LOSSES.values():
        raise InputError(f"The {loss.name} loss describes the target as it is, so it can't be transformed.")
    if loss.has_thresholds and not formula.intercept:
        raise InputError("The ordinal loss's thresholds stand in the intercept's place, so a formula can't remove it.")
    return replace(formula, intercept=formula.intercept and bool(options.settings.fit_intercept))


def _read_by_loss(names: Names, name: str) -> str:
    try:
        return names.find(name)
    except InputError as error:
        raise InputError(
            f"The loss reads {name}, besides the target y and the prediction p. {error} To fit it as a parameter, "
            f"give it a {named('start')}."
        ) from None

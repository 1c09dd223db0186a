"""downslope minimize"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Annotated

import typer

from downslope.cli.options import Given, Output, flags_of, with_options
from downslope.cli.output import NOT_CONVERGED, check_report, show, show_json, tell
from downslope.declaring import Heading
from downslope.descent import Descent
from downslope.descent.result import reported
from downslope.options.descent import DescentOptions, make_settings

#: So that a formula such as -x*exp(-x) isn't taken for an option.
PARSING = {"ignore_unknown_options": True}

Text = Annotated[str, typer.Argument(metavar="FORMULA", help="The cost, such as '(1-x)^2 + 100*(y-x^2)^2'.")]
_SHARED = flags_of(DescentOptions)
DESCENT = {name: each for name, each in _SHARED.items() if each.heading is not Heading.PENALTY} | {
    "start": replace(
        _SHARED["start"], metavar="x=1,y=2", help="Each variable's first value, or random. Left out, all start at 0."
    ),
    "bounds": replace(_SHARED["bounds"], metavar="x=0:,y=:1", help="The lowest and highest value of some variables."),
    # Not offered, but answered with the reason why they don't apply.
    "batch_size": replace(_SHARED["batch_size"], help=""),
    "standardize": replace(_SHARED["standardize"], help=""),
}


@with_options(descent=DESCENT, output=flags_of(Output, ["json", "report"]))
def minimize(formula: Text, descent: Given, output: Given) -> None:
    """Find a minimum of a formula, and show its partial derivatives."""
    from downslope import functions
    from downslope.costs.formula import Formula
    from downslope.costs.partials import partial_derivatives

    if (report := output.get("report")) is not None:
        check_report(report)
    settings = make_settings(descent)
    with redirect_stdout(sys.stderr):
        given = {name: value for name, value in vars(settings).items() if value is not None}
        given["fit_intercept"] = None
        result = functions.minimize(formula, **given)
    names = result.names or []
    partials = partial_derivatives(Formula(formula, names))
    params = dict(zip(names, result.params, strict=True))
    if output.get("json"):
        show_json({"formula": formula, "derivatives": partials, "params": params, "descent": reported(result)})
    else:
        show(_summary(" ".join(formula.split()), partials, params, result))
    if report is not None:
        from downslope.views.reporting import report as write_report

        write_report(result, report)
        tell(f"Wrote the report to {report}.")
    if not result.succeeded:
        tell(str(result) if output.get("json") else f"No minimum was reached: the verdict is {result.verdict}.")
        raise typer.Exit(NOT_CONVERGED)


def _summary(formula: str, partials: dict[str, str] | None, params: dict[str, float], result: Descent) -> str:
    if partials is None:
        slopes = ["The partial derivatives are too long to print. They were used all the same."]
    else:
        slopes = [f"d cost / d {name} = {text}" for name, text in partials.items()]
    values = {**params, "cost" + "'" * ("cost" in params): result.cost}
    width = max(map(len, values))
    table = [f"  {name:{width}} = {value + 0.0:.10g}" for name, value in values.items()]
    return "\n".join([f"cost = {formula}", *slopes, "", str(result), "", *table, "", f"Method: {result.method}."])

"""A regression with its errors for each of thousands of groups, beside loops over statsmodels. By CPU time."""

import time

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import downslope as ds
from benchmarks.common import print_row

ROWS_EACH = 50


def shops(n_groups):
    rng, n_rows = np.random.default_rng(0), n_groups * ROWS_EACH
    table = pd.DataFrame(rng.standard_normal((n_rows, 2)), columns=["price", "advert"])
    table["shop"] = rng.permutation(n_rows) % n_groups
    table["season"] = rng.choice(["dry", "mild", "wet"], n_rows)
    signal = rng.normal(-0.5, 0.2, n_groups)[table["shop"]] * table["price"] + 0.3 * (table["season"] == "wet")
    table["sales"] = signal + rng.standard_normal(n_rows)
    table["visits"] = rng.poisson(np.exp(1 + signal))
    return table


def with_downslope(table, formula, is_count):
    models = ds.fit_each(table, formula=formula, by="shop", loss="poisson" if is_count else None)
    return models.to_frame().filter(term="price")["estimate"].to_numpy()


def with_formulas(table, formula, is_count):
    fits = [(smf.poisson if is_count else smf.ols)(formula, rows).fit(disp=0) for _, rows in table.groupby("shop")]
    return np.array([[fit.params["price"], fit.bse["price"], *fit.conf_int().loc["price"]] for fit in fits])[:, 0]


def with_arrays(table, formula, is_count):
    X = sm.add_constant(pd.get_dummies(table[["price", "advert", "season"]], drop_first=True)).to_numpy(float)
    y, kind = table[formula.split()[0]].to_numpy(), sm.Poisson if is_count else sm.OLS
    fits = [kind(y[rows], X[rows]).fit(disp=0) for rows in table.groupby("shop").indices.values()]
    return np.array([[fit.params[1], fit.bse[1], *fit.conf_int()[1]] for fit in fits])[:, 0]


def cpu_time(job, table, *arguments):
    job(table[table["shop"] < 3], *arguments)  # loads what it needs
    began = time.process_time()
    result = job(table, *arguments)
    return time.process_time() - began, result


def main(n_groups="2000"):
    table = shops(int(n_groups))
    for name, target in (("least squares", "sales"), ("Poisson", "visits")):
        arguments = f"{target} ~ price + advert + season", target == "visits"
        seconds, ours = cpu_time(with_downslope, table, *arguments)
        for peer, job in (("statsmodels with formulas", with_formulas), ("statsmodels with arrays", with_arrays)):
            peer_seconds, theirs = cpu_time(job, table, *arguments)
            difference = f"{abs(ours - theirs).max():.0e}"
            print_row(f"{name}, {int(n_groups):,} groups", seconds, peer, peer_seconds, largest_difference=difference)

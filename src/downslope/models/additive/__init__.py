"""Additive models: a curve for each column and a map for some pairs, as one penalised linear fit.

`axes` and `grids` say where a row falls, `shapes` what a term may look like, and `basis` makes those the columns of X.
`learning` chooses the terms and their penalties, with `working`, `strengths`, `cancelling` and `pairs`. `simplifying`
leaves out what could be chance, by `evidence` and `credit`. `fit` then calls the solver.
"""

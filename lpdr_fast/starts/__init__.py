"""The start r0: a global model of r, whose logarithm is a sum of terms.

The terms are fitted by ridge logistic regression of each row's sample. The *evidence* is the log
marginal likelihood of that regression, and it decides which terms stay and how far each is shrunk.
A *penalty* is what a term must add to the evidence in order to stay.

Begin with `term`, `model` and `solver`. `linear`, `curve`, `pair`, `rule` and `projection` each
define a kind of term, and `screens`, `cutting` and `directions` propose them. `rare` and `grid`
hold effects that are too many for the solver's dense matrices. `forms` and the `smooth` modules are
a small fixed set of terms, which can be fitted for many pairs of samples at once.

A function that takes a `Builder` computes nothing at once. It writes steps into a formula, and
returns the registers that will hold their results.
"""

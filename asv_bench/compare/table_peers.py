"""Runs the peers of table_peer_errors.csv. Each takes two frames and rows, and gives r there."""

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)


def stacked(x, y, t):
    rows = pd.concat([x, y, t], ignore_index=True)
    rows = rows.astype({c: "category" for c in rows if rows[c].dtype.kind not in "if"})
    return rows.iloc[: -len(t)], np.r_[np.ones(len(x)), np.zeros(len(y))], rows.iloc[-len(t) :]


def encoder(*numeric):
    numbers = make_column_selector(dtype_include="number")
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), *numeric), numbers),
        (MissingIndicator(error_on_new=False), numbers),
        (
            OneHotEncoder(handle_unknown="ignore", min_frequency=10),
            make_column_selector(dtype_exclude="number"),
        ),
        sparse_threshold=0,
    )


def odds(model):
    def run(x, y, t):
        rows, labels, t = stacked(x, y, t)
        p = model().fit(rows, labels).predict_proba(t)
        return p[:, 1] / np.maximum(p[:, 0], 1e-6) * len(y) / len(x)

    return run


def lightgbm(x, y, t):
    """Picks tree size and rounds by five-fold cross-validation, and averages the folds' models."""
    rows, labels, t = stacked(x, y, t)
    options = {
        "objective": "binary",
        "learning_rate": 0.1,
        "feature_fraction": 0.7,
        "min_data_in_leaf": 30,
        "verbose": -1,
    }
    runs = [
        lgb.cv(
            options | {"num_leaves": leaves},
            lgb.Dataset(rows, labels),
            1000,
            callbacks=[lgb.early_stopping(25, verbose=False)],
            return_cvbooster=True,
        )
        for leaves in (2, 4, 12)
    ]
    best = min(runs, key=lambda run: min(run["valid binary_logloss-mean"]))["cvbooster"]
    return (
        np.exp(np.mean(best.predict(t, raw_score=True, num_iteration=best.best_iteration), 0))
        * len(y)
        / len(x)
    )


def perceptrons(x, y, t):
    """Averages the log odds of three networks, each stopped on its held-out log loss."""
    rows, labels, t = stacked(x, y, t)
    encode = make_pipeline(
        encoder(
            QuantileTransformer(n_quantiles=200, output_distribution="normal", random_state=0),
            StandardScaler(),
        )
    )
    rows, t, logits = encode.fit_transform(rows).clip(-4, 4), encode.transform(t).clip(-4, 4), []
    for seed in range(3):
        held = np.random.default_rng(seed).random(len(rows)) < 0.15
        network, best, waited = (
            MLPClassifier((32, 32), alpha=0.01, learning_rate_init=0.002, random_state=seed),
            np.inf,
            0,
        )
        while waited < 5:
            p = network.partial_fit(rows[~held], labels[~held], classes=[0, 1]).predict_proba(
                rows[held]
            )
            loss, waited = (
                -np.log(p[np.arange(len(p)), labels[held].astype(int)]).mean(),
                waited + 1,
            )
            if loss < best:
                best, waited, kept = loss, 0, np.diff(np.log(network.predict_proba(t)))[:, 0]
        logits.append(kept)
    return np.exp(np.mean(logits, 0)) * len(y) / len(x)


def ridge():
    return LogisticRegressionCV(
        Cs=np.logspace(-2.5, 1, 6), cv=3, scoring="neg_log_loss", max_iter=200
    )


PEERS = {
    "lightgbm": lightgbm,
    "perceptrons": perceptrons,
    "splines": odds(
        lambda: make_pipeline(
            encoder(
                QuantileTransformer(n_quantiles=200, random_state=0), SplineTransformer(n_knots=5)
            ),
            ridge(),
        )
    ),
    "logistic": odds(lambda: make_pipeline(encoder(StandardScaler()), ridge())),
}

"""Computes a trained model's usual score under row weights.

Many of scikit-learn's wrappers pass weights on to `fit` but not to `score`, so each is unwrapped
here until a model that takes them is reached.
"""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RANSACRegressor
from sklearn.metrics import check_scoring
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier


@config_context(enable_metadata_routing=False)  # The weights are passed on by hand.
def weighted_score(model: Any, X: Any, y: Any, weights: Any) -> float:
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return weighted_score(model[-1], X, y, weights)
    if hasattr(model, "best_estimator_") and hasattr(model, "scorer_"):  # Every search has these.
        if model.scoring is None:
            return weighted_score(model.best_estimator_, X, y, weights)
        scorer = model.scorer_[model.refit] if isinstance(model.scorer_, dict) else model.scorer_
        score = scorer(model.best_estimator_, X, y, sample_weight=weights)
        return score[model.refit] if isinstance(score, dict) else score
    if isinstance(model, RFECV) and model.scoring is not None:
        return check_scoring(model, model.scoring)(model, X, y, sample_weight=weights)
    if isinstance(model, RFE):
        return weighted_score(model.estimator_, model.transform(X), y, weights)
    if isinstance(model, RANSACRegressor | SelfTrainingClassifier):
        return weighted_score(model.estimator_, np.asarray(X), y, weights)
    if isinstance(model, FrozenEstimator):
        return weighted_score(model.estimator, X, y, weights)
    if isinstance(model, MultiOutputClassifier):
        # Its score is the share of rows that have every output right.
        return np.average((model.predict(X) == np.asarray(y)).all(axis=1), weights=weights)
    return model.score(X, y, sample_weight=weights)

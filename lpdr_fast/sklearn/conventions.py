"""Follows scikit-learn's conventions for checking rows and for passing on row weights."""

import inspect
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter, validate_data


def read_rows(owner: Any, X: Any, reset: bool) -> Any:
    """Returns `X` checked. A frame stays as it is, so that text and dates reach the fit."""
    if hasattr(X, "columns"):
        return validate_data(owner, X, reset=reset, skip_check_array=True)
    least = 2 if reset else 1  # `reset` is set only when fitting.
    return validate_data(
        owner, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=least
    )


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def needs_routing(estimator: Any) -> bool:
    """Returns whether a wrapper, such as a search, passes its keywords unchanged to a Pipeline.

    Without routing, no one keyword then reaches both the last step and the search's scorer.
    """
    if isinstance(estimator, Pipeline):
        return needs_routing(estimator[-1])
    if not isinstance(estimator, BaseEstimator) or has_fit_parameter(estimator, "sample_weight"):
        return False
    return any(isinstance(part, Pipeline) for part in estimator.get_params().values())


def weight_keyword(estimator: Any) -> str:
    """Returns the name under which `estimator.fit` takes row weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = weight_keyword(last)
        return keyword if is_routing() else f"{name}__{keyword}"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return "sample_weight"
    raise TypeError(
        f"{type(estimator).__name__}.fit takes no sample_weight, so it cannot be reweighted"
    )


@config_context(enable_metadata_routing=True)
def request_weights(estimator: Any, wanted: bool) -> None:
    """Sets every `sample_weight` request in place, since routing refuses any that is unset.

    A Pipeline's earlier steps get no weights, as without routing, unless they have asked for them.
    """
    if not isinstance(estimator, BaseEstimator):
        return
    parts = estimator.get_params()
    earlier = dict(estimator.steps[:-1]) if isinstance(estimator, Pipeline) else {}
    for name, part in parts.items():
        if "__" not in name:
            request_weights(part, wanted and name not in earlier)
    if "cv" in parts and parts.get("scoring") is not None:
        estimator.set_params(scoring=_requesting(parts["scoring"], wanted))
    for method in "fit", "score":
        request = getattr(estimator, f"set_{method}_request", None)
        if request is None or "sample_weight" not in inspect.signature(request).parameters:
            continue
        if wanted or not get_routing_for_object(estimator).consumes(method, ["sample_weight"]):
            request(sample_weight=wanted)


def _requesting(scoring: Any, wanted: bool) -> Any:
    """Returns `scoring` as scorer objects that have the request, which a name cannot hold."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _requesting(each, wanted) for name, each in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "set_score_request"):
        requests = scorer.get_metadata_routing().score.requests
        if requests.get("sample_weight") is None:
            scorer.set_score_request(**requests | {"sample_weight": wanted})
    return scorer

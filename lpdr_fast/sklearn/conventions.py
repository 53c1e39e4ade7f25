"""How scikit-learn wants rows checked, and row weights handed to another estimator."""

import inspect
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import validate_data


def read_rows(owner: Any, X: Any, reset: bool) -> Any:
    """Frames stay as they are, so that their text, dates and gaps reach the fit."""
    if hasattr(X, "columns"):
        return validate_data(owner, X, reset=reset, skip_check_array=True)
    least = 2 if reset else 1
    return validate_data(
        owner, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=least
    )


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def weight_keyword(estimator: Any) -> str:
    """The name under which `estimator.fit` takes row weights."""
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
    """Set `sample_weight` requests in place, since routing refuses any that is left open.

    A Pipeline's earlier steps get no weights, as without routing, unless they have asked for them.
    """
    if isinstance(estimator, Pipeline):
        for place, (_, step) in enumerate(estimator.steps, 1):
            request_weights(step, wanted and place == len(estimator))
        return
    if not isinstance(estimator, BaseEstimator):
        return
    for name, part in estimator.get_params().items():
        if "__" not in name:
            request_weights(part, wanted)
    for method in "fit", "score":
        request = getattr(estimator, f"set_{method}_request", None)
        if request is None or "sample_weight" not in inspect.signature(request).parameters:
            continue
        if wanted or not get_routing_for_object(estimator).consumes(method, ["sample_weight"]):
            request(sample_weight=wanted)

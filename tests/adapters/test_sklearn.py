"""Tests the scikit-learn estimators, alone and inside pipelines and searches."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RANSACRegressor, Ridge
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lpdr_fast as lp
from lpdr_fast.sklearn import DensityRatioEstimator, ReweightedEstimator


def stacked(n=600, m=1500):
    rng = np.random.default_rng(0)
    x, y = rng.normal((0.5, 0), 1, (n, 2)), rng.normal(0, 1, (m, 2))
    return np.vstack([x, y]), np.repeat([1, 0], [n, m])


def shifted(rows=2000):
    """Draws a parabola, whose best line has slope 0 on the source and 1.6 on the target."""
    rng = np.random.default_rng(1)
    source, target = rng.normal(0, 1, (rows, 1)), rng.normal(0.8, 0.5, (rows, 1))
    return source, source[:, 0] ** 2 + rng.normal(0, 0.1, rows), target


class OwnTarget(ReweightedEstimator):
    """The checks bring tables of many widths, and no one target would suit them all."""

    def _target_for(self, rows):
        return rows


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@parametrize_with_checks(
    [
        DensityRatioEstimator(),
        OwnTarget(Ridge(), target=None),
        OwnTarget(LogisticRegression(), target=None),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_greater_label_is_the_numerator():
    rows, labels = stacked()
    expected = lp.fit(rows[labels == 1], rows[labels == 0]).predict(rows)
    for y in labels, labels == 1, np.where(labels, "target", "source"):
        np.testing.assert_array_equal(
            DensityRatioEstimator().fit(rows, y).predict_ratio(rows), expected
        )


def test_probabilities_allow_for_unequal_sizes():
    rows, labels = stacked()
    chances = DensityRatioEstimator().fit(rows, labels).predict_proba(rows)
    assert chances[:, 1].mean() == pytest.approx(labels.mean(), abs=0.02)


def test_a_pipeline_transforms_both_samples():
    rows, labels = stacked(5000, 8000)
    pipeline = make_pipeline(StandardScaler(), DensityRatioEstimator())
    ratio = pipeline.fit(100 + 50 * rows, labels).score_samples([[75, 100], [150, 100]])
    np.testing.assert_allclose(ratio, np.exp(0.5 * np.array([-0.5, 1]) - 0.125), rtol=0.15)


def test_a_search_prefers_a_sound_bandwidth():
    rows, labels = stacked()
    grid = {"bandwidth": [0.1, 1.5, 100.0]}
    search = GridSearchCV(DensityRatioEstimator(degree=0), grid, error_score="raise")
    with pytest.warns(lp.OverlapWarning):
        search.fit(rows, labels)
    noisy, sound, flat = search.cv_results_["mean_test_score"]
    assert noisy < -0.01 < flat < 0.001 < sound


def test_two_samples_given_as_x_and_y_are_refused():
    rows, _ = stacked()
    with pytest.raises(ValueError, match="Stack both samples"):
        DensityRatioEstimator().fit(rows[:500], rows[500:1000])
    with pytest.raises(ValueError, match="continuous"):
        DensityRatioEstimator().fit(rows[:500, :1], rows[500:1000, 0])


def test_score_refuses_unknown_labels():
    rows, labels = stacked()
    with pytest.raises(ValueError, match="labels other than"):
        DensityRatioEstimator().fit(rows, labels).score(rows, labels + 1)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_columns_are_categories(frame):
    rng = np.random.default_rng(2)
    labels = np.repeat([1, 0], 2000)
    plan = np.where(rng.random(4000) < np.where(labels, 0.6, 0.3), "paid", "free")
    rows = frame({"age": rng.normal(size=4000), "plan": plan})
    ratio = DensityRatioEstimator().fit(rows, labels).predict_ratio(rows)
    assert ratio[plan == "paid"].mean() == pytest.approx(2, rel=0.12)
    assert cross_val_score(DensityRatioEstimator(), rows, labels, cv=2).min() > 0.02


@pytest.mark.parametrize("convert", [lambda rows: rows, pl.from_pandas], ids=["pandas", "polars"])
def test_gaps_dates_and_text_reach_the_fit_untouched(convert, monkeypatch):
    day = pd.date_range("2020-01-01", periods=4, tz="Europe/Rome")
    table = pd.DataFrame({"a": [1, np.nan, 3, 4], "b": ["p", None, "q", "p"], "day": day})
    seen, model = [], lp.fit(np.arange(4.0), np.arange(4.0))

    def fit(*samples, **options):
        seen.extend(samples)
        return SimpleNamespace(weights=model.weights, predict=seen.append)

    for module in "ratio", "reweighted":
        monkeypatch.setattr(f"lpdr_fast.sklearn.{module}.fit", fit)
    rows = convert(table)
    DensityRatioEstimator().fit(rows, [1, 1, 0, 0]).predict_ratio(rows)
    ReweightedEstimator(DummyRegressor(), target=rows[:2]).fit(rows, np.arange(4))
    for found, expected in zip(seen, [rows[:2], rows[2:], rows, rows[:2], rows], strict=True):
        assert found.equals(expected)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_last_step_of_nested_pipelines(routing):
    source, y, target = shifted()
    inner = make_pipeline(StandardScaler(), make_pipeline(StandardScaler(), LinearRegression()))
    with config_context(enable_metadata_routing=routing):
        model = ReweightedEstimator(inner, target=target).fit(source, y)
        assert np.isfinite(model.target_score(source, y))
    assert np.diff(model.predict([[0], [1]]))[0] == pytest.approx(1.6, abs=0.25)
    assert not hasattr(inner[0], "mean_")


class Tagged(Ridge):
    def fit(self, X, y, sample_weight=None, tag=None):
        self.seen_ = sample_weight, tag, get_config()["enable_metadata_routing"]
        return super().fit(X, y, sample_weight)


def test_routing_stays_on_and_honours_requests():
    source, y, target = shifted(500)
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(
            make_column_transformer((StandardScaler(with_mean=False), [0])),
            StandardScaler().set_fit_request(sample_weight=True),
            Tagged().set_fit_request(tag="label"),
        )
        model = ReweightedEstimator(inner, target=target).fit(source, y, label="mine")
        with pytest.raises(TypeError, match="unexpected argument"):
            clone(model).fit(source, y, other=1)
    unweighted, weighted, last = model.estimator_
    np.testing.assert_array_equal(last.seen_[0], model.weights_)
    assert last.seen_[1:] == ("mine", True)
    assert unweighted.transformers_[0][1].scale_ == pytest.approx(source.std())
    assert weighted.mean_ == pytest.approx(0.8, abs=0.15)


def test_without_routing_parameters_go_by_step_name():
    source, y, target = shifted(500)
    model = ReweightedEstimator(make_pipeline(StandardScaler(), Tagged()), target=target)
    assert model.fit(source, y, tagged__tag=3).estimator_[-1].seen_[1:] == (3, False)


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_gives_row_weights_to_the_fit_and_to_target_score(routing):
    source, y, target = shifted(600)
    given, train, test = np.where(source[:, 0] > 0.5, 2.5, 1), np.arange(400), np.arange(400, 600)
    model = ReweightedEstimator(make_pipeline(StandardScaler(), Ridge()), target=target)
    alone = clone(model).fit(source[train], y[train], given[train])
    product = given[test] * alone.ratio_.predict(source[test])
    expected = r2_score(y[test], alone.predict(source[test]), sample_weight=product)
    with config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=True)
        search = GridSearchCV(
            model, {}, scoring=ReweightedEstimator.target_score, cv=[(train, test)], refit=False
        )
        assert search.fit(source, y, sample_weight=given).best_score_ == pytest.approx(expected)


@pytest.mark.parametrize("rows", [1000, 700])
def test_a_search_keeps_the_target_whole(rows):
    source, y, target = shifted(1000)
    search = GridSearchCV(
        ReweightedEstimator(Ridge(), target=target[:rows]),
        {"cap": [0.01, None]},
        scoring={
            "fit": ReweightedEstimator.target_score,
            "rows": lambda model, *_: model.ratio_.summary().n_numerator,
        },
        refit="fit",
        cv=3,
        error_score="raise",
    ).fit(source, y)
    assert search.best_params_ == {"cap": None}
    assert (search.cv_results_["mean_test_rows"] == rows).all()


def test_target_score_foretells_the_score_on_the_target():
    source, y, target = shifted(8000)
    model = ReweightedEstimator(LinearRegression(), target=target).fit(source[::2], y[::2])
    actual = model.score(target, target[:, 0] ** 2)
    assert model.target_score(source[1::2], y[1::2]) == pytest.approx(actual, abs=0.1)
    assert model.score(source, y) < 0


def less_error(y, predicted, sample_weight=None):
    return -mean_absolute_error(y, predicted, sample_weight=sample_weight)


def both_scores(model, X, y, sample_weight=None):
    scores = {"r2": r2_score, "mae": less_error}
    return {k: f(y, model.predict(X), sample_weight=sample_weight) for k, f in scores.items()}


def searched(model=None, **options):
    return GridSearchCV(model or Ridge(), {}, cv=2, error_score="raise", **options)


def scaled(model):
    return make_pipeline(StandardScaler(), "passthrough", model)


MAE = "neg_mean_absolute_error"
WRAPPERS = {
    "search": (searched(), r2_score),
    "scoring": (searched(scoring=MAE), less_error),
    "metrics": (searched(scoring=["r2", MAE], refit=MAE), less_error),
    "function": (searched(scoring=both_scores, refit="mae"), less_error),
    "random": (RandomizedSearchCV(Ridge(), {"alpha": [1]}, n_iter=1, scoring=MAE), less_error),
    "ransac": (RANSACRegressor(Ridge(), min_samples=9, random_state=0), r2_score),
    "search in a pipeline": (scaled(searched(scoring=MAE)), less_error),
    "pipeline in a search": (searched(scaled(Ridge()), scoring=MAE), less_error),
    "pipeline's own score": (searched(scaled(Ridge())), r2_score),
    "nested": (searched(scaled(RANSACRegressor(Ridge(), min_samples=9))), r2_score),
    "elimination": (RFE(Ridge(), n_features_to_select=1), r2_score),
    "transformed target": (TransformedTargetRegressor(scaled(Ridge())), r2_score),
}


def assert_weighted_score(inner, metric, outcome=lambda y: y):
    source, y, target = shifted(600)
    noise = np.random.default_rng(2).normal(size=(2, 600, 1))
    source, target, y = np.c_[source, noise[0]], np.c_[target, noise[1]], outcome(y)
    model = ReweightedEstimator(inner, target=target).fit(source[:400], y[:400])
    X, y, given = source[400:], y[400:], 1 + np.arange(200) % 3
    expected = metric(y, model.predict(X), sample_weight=given * model.ratio_.predict(X))
    assert model.target_score(X, y, given) == pytest.approx(expected)
    assert model.score(X, y) == pytest.approx(metric(y, model.predict(X)))
    assert model.score(X, y) != pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", WRAPPERS)
def test_target_score_is_a_wrappers_own_score_with_weights(name, routing):
    with config_context(enable_metadata_routing=routing):
        assert_weighted_score(*WRAPPERS[name])


def test_target_score_of_rarer_wrappers():
    labels = MultiOutputClassifier(LogisticRegression())
    assert_weighted_score(labels, accuracy_score, lambda y: np.c_[y > 0.5, y > 1])
    frozen = FrozenEstimator(RANSACRegressor().fit(np.eye(9, 2), np.eye(9)[0]))
    assert_weighted_score(frozen, r2_score)
    with config_context(enable_metadata_routing=True):
        assert_weighted_score(RFECV(Ridge(), scoring=MAE), less_error)


@pytest.mark.parametrize("wrap", [lambda model: model, scaled], ids=["model", "pipeline"])
def test_a_search_inside_fits_and_scores_its_folds_with_the_weights(wrap):
    source, y, target = shifted(600)
    train, test = np.arange(400), np.arange(400, 600)
    search = GridSearchCV(wrap(LinearRegression()), {}, scoring=MAE, cv=[(train, test)])
    model = ReweightedEstimator(search, target=target).fit(source, y)
    fold = LinearRegression().fit(source[train], y[train], model.weights_[train])
    expected = less_error(y[test], fold.predict(source[test]), model.weights_[test])
    assert model.estimator_.best_score_ == pytest.approx(expected)
    assert (search.scoring, get_config()["enable_metadata_routing"]) == (MAE, False)


def test_a_cap_evens_the_weights():
    source, y, target = shifted()
    free, capped = (
        ReweightedEstimator(Ridge(), target=target, cap=cap).fit(source, y) for cap in (None, 1.5)
    )
    expected = np.minimum(free.ratio_.weights(), 1.5)
    np.testing.assert_allclose(capped.weights_, expected / expected.mean())


def test_given_weights_act_as_repeated_rows():
    source, y, target = shifted(500)
    counts = np.where(source[:, 0] > 0.5, 3, 1)
    model = ReweightedEstimator(
        LinearRegression(), target=target, ratio_options={"degree": 1, "bandwidth": 1.0}
    )
    weighted = clone(model).fit(source, y, sample_weight=counts)
    repeated = model.fit(source.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.estimator_.coef_, repeated.estimator_.coef_, rtol=1e-6)


def test_a_classifier_on_frames_with_text():
    rng = np.random.default_rng(3)
    source, target = (
        pd.DataFrame({"age": rng.normal(size=1500), "plan": rng.choice(["a", "b"], 1500, p=p)})
        for p in ([0.8, 0.2], [0.4, 0.6])
    )
    encode = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    inner = make_pipeline(encode, LogisticRegression())
    model = ReweightedEstimator(inner, target=target[["plan", "age"]]).fit(source, source.age > 0)
    assert np.average(source.plan == "b", weights=model.weights_) == pytest.approx(0.6, abs=0.05)
    assert is_classifier(model)
    assert model.classes_.tolist() == [False, True]
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(target), model.predict_proba(target))


def test_it_offers_only_what_the_model_does():
    model = ReweightedEstimator(Ridge(), target=shifted()[2])
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError):
        model.predict([[0.0]])


def test_a_model_that_takes_no_weights_is_refused():
    source, y, target = shifted()
    inner = make_pipeline(StandardScaler(), KNeighborsRegressor())
    with pytest.raises(TypeError, match=r"KNeighborsRegressor\.fit takes no sample_weight"):
        ReweightedEstimator(inner, target=target).fit(source, y)


def test_a_scaler_that_misses_the_target_does_not_pass_in_silence():
    source, y, target = shifted()
    source, target = (pd.DataFrame({"x": 50 + 10 * rows[:, 0]}) for rows in (source, target))
    outer = make_pipeline(StandardScaler(), ReweightedEstimator(Ridge(), target=target))
    with pytest.raises(ValueError, match="move those steps"):
        outer.fit(source, y)

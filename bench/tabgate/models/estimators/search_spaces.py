"""The hyperparameter ranges of each baseline: LLMTabBench's, narrowed to work with very few examples."""

from tabgate.models.estimators.tuning import SampleSizes, SearchSpace

# Early stopping holds out a fifth of the examples once the rarest class has this many. Before, it watches the fit.
ENOUGH_TO_HOLD_OUT = 20
FEW = 100


def logreg(sizes: SampleSizes) -> SearchSpace:
    return SearchSpace({"C": (1e-3, 10.0, "log-uniform")})


def ridge(sizes: SampleSizes) -> SearchSpace:
    return SearchSpace({"alpha": (0.01, 1000.0, "log-uniform")})


def knn(sizes: SampleSizes) -> SearchSpace:
    # With uniform weights, using every example as a neighbour would predict a constant.
    most = max(1, min(20, sizes.examples // 2, sizes.fitted))
    start = {"n_neighbors": min(5, sizes.fitted), "weights": "distance"}
    return SearchSpace({"n_neighbors": (1, most), "weights": ["uniform", "distance"]}, start)


def rf(sizes: SampleSizes) -> SearchSpace:
    # More trees are never worse, so their number is not searched.
    ranges = {
        "max_depth": (3, 15),
        "min_samples_leaf": (1, _largest_leaf(sizes, 15)),
        "min_samples_split": (2, max(2, min(15, sizes.fitted // 4))),
        "max_features": (0.1, 1.0, "log-uniform"),
    }
    return SearchSpace(ranges, {"n_estimators": 40}, {"n_estimators": 400})


def gboost(sizes: SampleSizes) -> SearchSpace:
    ranges = {
        "max_depth": (3, 15),
        "learning_rate": (1e-2, 1.0, "log-uniform"),
        "min_samples_leaf": (1, _largest_leaf(sizes, 20)),
        "l2_regularization": (1e-6, 10.0, "log-uniform"),
        "max_leaf_nodes": (7, 63),
        "max_features": (0.1, 1.0, "log-uniform"),
    }
    held_out = 0.2 if sizes.rarest >= ENOUGH_TO_HOLD_OUT else None
    start = {"early_stopping": True, "validation_fraction": held_out, "tol": 1e-4, "min_samples_leaf": 1}
    return SearchSpace(ranges, start)


# These are not searched. Their defaults are only eased where they could not split a few examples.


def xgboost(sizes: SampleSizes) -> SearchSpace:
    return SearchSpace({}, {"min_child_weight": 0} if sizes.examples < FEW else {})


def lightgbm(sizes: SampleSizes) -> SearchSpace:
    return SearchSpace({}, {"min_child_samples": 1, "min_data_in_bin": 1} if sizes.examples < FEW else {})


def catboost(sizes: SampleSizes) -> SearchSpace:
    # CatBoost's get_params omits unset parameters, so the seed has to be passed explicitly.
    return SearchSpace({}, {"random_state": sizes.seed} | ({"bootstrap_type": "No"} if sizes.examples < FEW else {}))


def mlp(sizes: SampleSizes) -> SearchSpace:
    plenty = sizes.examples >= 5 * FEW and sizes.rarest >= ENOUGH_TO_HOLD_OUT
    return SearchSpace({}, {"early_stopping": True} if plenty else {})


def _largest_leaf(sizes: SampleSizes, most: int) -> int:
    return max(1, min(most, sizes.fitted // 6))

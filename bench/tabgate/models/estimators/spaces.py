"""What is searched for each baseline: LLMTabBench's ranges, narrowed so that a few examples can still be split."""

from tabgate.models.estimators.tuning import Sizes, Space

# Early stopping holds out a fifth of the examples once the rarest class has this many. Before, it watches the fit.
ENOUGH_TO_HOLD_OUT = 20
FEW = 100


def logreg(sizes: Sizes) -> Space:
    return Space({"C": (1e-3, 10.0, "log-uniform")})


def ridge(sizes: Sizes) -> Space:
    return Space({"alpha": (0.01, 1000.0, "log-uniform")})


def knn(sizes: Sizes) -> Space:
    # Alike in weight, as many neighbours as there are examples would give a constant.
    most = max(1, min(20, sizes.examples // 2, sizes.fitted))
    start = {"n_neighbors": min(5, sizes.fitted), "weights": "distance"}
    return Space({"n_neighbors": (1, most), "weights": ["uniform", "distance"]}, start)


def rf(sizes: Sizes) -> Space:
    # More trees are never worse, so their number is not searched.
    ranges = {
        "max_depth": (3, 15),
        "min_samples_leaf": (1, _largest_leaf(sizes, 15)),
        "min_samples_split": (2, max(2, min(15, sizes.fitted // 4))),
        "max_features": (0.1, 1.0, "log-uniform"),
    }
    return Space(ranges, {"n_estimators": 40}, {"n_estimators": 400})


def gboost(sizes: Sizes) -> Space:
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
    return Space(ranges, start)


# These are not searched. Their defaults are only eased where they could not split a few examples.


def xgboost(sizes: Sizes) -> Space:
    return Space({}, {"min_child_weight": 0} if sizes.examples < FEW else {})


def lightgbm(sizes: Sizes) -> Space:
    return Space({}, {"min_child_samples": 1, "min_data_in_bin": 1} if sizes.examples < FEW else {})


def catboost(sizes: Sizes) -> Space:
    # It lists no parameter that is unset, so the case's seed cannot find its own way in.
    return Space({}, {"random_state": sizes.seed} | ({"bootstrap_type": "No"} if sizes.examples < FEW else {}))


def mlp(sizes: Sizes) -> Space:
    plenty = sizes.examples >= 5 * FEW and sizes.rarest >= ENOUGH_TO_HOLD_OUT
    return Space({}, {"early_stopping": True} if plenty else {})


def _largest_leaf(sizes: Sizes, most: int) -> int:
    return max(1, min(most, sizes.fitted // 6))

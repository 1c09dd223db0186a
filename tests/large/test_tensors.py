"""Tensors give the NumPy answers. The tests run on a pretend device, and on a GPU as well where there is one."""

import numpy as np
import pytest
from sklearn.base import clone

import downslope as ds
from downslope.errors import ConvergenceWarning, InputError


def pretend_device(torch):
    """CPU tensors that claim to be elsewhere, and keep a GPU's rules: no NumPy, and no mixing with host arrays."""
    from torch.overrides import TorchFunctionMode
    from torch.utils._pytree import tree_leaves, tree_map_only

    name = torch.device("cuda:7")

    class Away(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

    class Device(TorchFunctionMode):
        fetched = 0  # values that were copied to the host
        crossings = 0  # copies of arrays, either way

        def put(self, array):
            return torch.as_tensor(array).as_subclass(Away)

        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = dict(kwargs or {})
            arrays = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor | np.ndarray)]
            away = any(isinstance(x, Away) for x in arrays)
            if kwargs.get("device") == name:
                kwargs["device"] = "cpu"
                self.crossings += any(x.ndim and not isinstance(x, Away) for x in arrays)
            elif not away:
                return function(*args, **kwargs)
            elif function == torch.Tensor.device.__get__:
                return name
            elif function.__name__ == "cpu":
                self.fetched += args[0].numel()
                self.crossings += 1
                return args[0].as_subclass(torch.Tensor)
            else:
                assert function.__name__ not in ("numpy", "__array__"), "a tensor on a device was given to NumPy"
                on_host = [x for x in arrays if x.ndim and not isinstance(x, Away)]
                assert not on_host or (function.__name__ == "__getitem__" and isinstance(args[0], Away)), function
                waits = function.__name__ in ("item", "__bool__", "__float__", "nonzero")  # the host, for an answer
                self.crossings += bool(on_host) or waits
            return tree_map_only(torch.Tensor, lambda x: x.as_subclass(Away), function(*args, **kwargs))

    return Device()


class Gpu:
    fetched = crossings = 0  # not counted

    def __init__(self, torch):
        self.put = lambda array: torch.as_tensor(array).cuda()


@pytest.fixture
def device(torch):
    if torch.cuda.is_available():
        yield Gpu(torch)
        return
    with pretend_device(torch) as pretend:
        yield pretend


def host(tensor):
    return tensor.cpu().numpy()


def table(n_rows=600, n_columns=4):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((n_rows, n_columns))
    signal = Z @ rng.standard_normal(n_columns) / np.sqrt(n_columns)
    noisy = signal + rng.logistic(size=n_rows) / 2
    targets = {
        "number": noisy,
        "count": rng.poisson(np.exp(signal)),
        "two": noisy > 0,
        "three": np.digitize(noisy, [-0.5, 0.5]) * 10,
    }
    return Z * np.geomspace(0.01, 1000, n_columns) + 3, targets, rng.integers(0, 3, n_rows)


LINEAR = [
    (ds.LinearRegression(), "number"),
    (ds.LinearRegression(l1=0.05, fit_intercept=False), "number"),
    (ds.LinearRegression("absolute"), "number"),
    (ds.LinearRegression("quantile:0.8"), "number"),
    (ds.LinearRegression("huber"), "number"),
    (ds.LinearRegression("poisson"), "count"),
    (ds.LinearRegression("log(cosh(y - p)) + where(p > y, 2, 1) * max(y - p, p - y)**2"), "number"),
    (ds.LinearRegression(lambda y, p: np.sqrt(1 + (y - p) ** 2)), "number"),
    (ds.LinearRegression(optimizer="adam", batch_size=100), "number"),
    (ds.LogisticRegression(), "two"),
    (ds.LogisticRegression(optimizer="nesterov"), "two"),
    (ds.LogisticRegression(l2=0.01), "three"),
    (ds.LinearSVM(), "two"),
    (ds.LinearSVM("squared_hinge"), "three"),
]


@pytest.mark.parametrize(("estimator", "target"), LINEAR, ids=lambda case: str(case).partition(" at 0x")[0])
@pytest.mark.parametrize("weighted", [False, True])
def test_linear_models_give_the_numpy_answer(device, estimator, target, weighted):
    X, targets, weights = table()
    y, weights = targets[target], weights if weighted else None
    expected = clone(estimator).fit(X, y, weights)
    on_device = [None if array is None else device.put(array) for array in (X, y, weights)]
    fitted = clone(estimator).fit(*on_device)
    assert fitted.descent_.verdict == expected.descent_.verdict
    assert fitted.descent_.cost == pytest.approx(expected.descent_.cost, rel=1e-6)
    assert fitted.score(*on_device) == pytest.approx(expected.score(X, y, weights), abs=1e-3)
    for method in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        if hasattr(fitted, method):
            result = getattr(fitted, method)(on_device[0])
            assert result.device == on_device[0].device
            np.testing.assert_allclose(host(result), getattr(fitted, method)(X), atol=1e-10)


def test_x_stays_on_the_device_and_passes_are_few(device):
    X, targets, _ = table(300_000, 20)
    X = X.astype(np.float32)
    fitted = ds.LogisticRegression().fit(device.put(X), device.put(targets["two"]))
    assert device.fetched < X.size / 5
    assert fitted.descent_.passes <= 8
    np.testing.assert_allclose(fitted.coef_, ds.LogisticRegression().fit(X, targets["two"]).coef_, rtol=1e-5)


@pytest.mark.parametrize("estimator", [ds.LogisticRegression(), ds.LogisticRegression(l1=0.05), ds.LinearSVM(l2=1.0)])
def test_more_columns_than_rows(device, estimator):
    X, targets, _ = table(40, 320)
    fitted = clone(estimator).fit(device.put(X), targets["two"])
    assert fitted.descent_.cost == pytest.approx(clone(estimator).fit(X, targets["two"]).descent_.cost, rel=1e-5)


def test_separable_classes_have_no_minimum(device):
    X, _, _ = table()
    y = 100 * (X[:, 0] - 3) + (X[:, 3] - 3) / 1000 > 0
    with pytest.warns(ConvergenceWarning):
        assert ds.LogisticRegression(l2=0).fit(device.put(X), device.put(y)).descent_.verdict == "unbounded"


@pytest.mark.parametrize(
    ("estimator", "target", "n_rows", "n_columns"),
    [
        (ds.NeuralRegressor(8, max_iter=3), "number", 600, 4),
        (ds.NeuralClassifier(8, activation="tanh", max_iter=3), "three", 6_000, 4),
        (ds.NeuralClassifier(4, max_iter=1), "two", 24_000, 150),  # too many values to be copied
    ],
)
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_networks_take_the_steps_they_take_on_numpy(device, estimator, target, n_rows, n_columns):
    X, targets, weights = table(n_rows, n_columns)
    y = targets[target]
    expected = clone(estimator).fit(X, y, weights)
    fitted = clone(estimator).fit(device.put(X), device.put(y), device.put(weights))
    np.testing.assert_allclose(fitted.descent_.costs, expected.descent_.costs, rtol=1e-3)
    assert fitted.descent_.cost < 0.9 * fitted.descent_.costs[0]
    np.testing.assert_allclose(host(fitted.predict(device.put(X))), fitted.predict(X), atol=1e-9)


@pytest.mark.parametrize("optimizer", ["auto", "adam", "nesterov"])
@pytest.mark.parametrize("rows", ["twins", "copied", "read in place"])
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_nothing_crosses_to_the_device_or_back_for_a_batch(device, monkeypatch, rows, optimizer):
    if rows == "read in place":
        monkeypatch.setattr("downslope.models.network.task.SMALL", 0)
    X, targets, weights = table(600 if rows == "twins" else 3_200)
    given, crossings = (X, targets["three"], weights), []
    for batch_size in (256, 32):
        rate = None if optimizer == "auto" else 0.01
        estimator = ds.NeuralClassifier(8, optimizer=optimizer, learning_rate=rate, batch_size=batch_size, max_iter=2)
        estimator.set_params(standardize=True)
        before = device.crossings
        fitted = clone(estimator).fit(*map(device.put, given))
        crossings.append(device.crossings - before)
        np.testing.assert_allclose(fitted.descent_.costs, estimator.fit(*given).descent_.costs, rtol=1e-3)
    assert abs(crossings[1] - crossings[0]) < 10  # for 26 batches more, or 150


def test_a_network_learns_xor(torch):
    X, y = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array(["no", "yes", "yes", "no"])
    assert list(ds.NeuralClassifier(8, tol=1e-2).fit(X, y).predict(X)) == list(y)


def test_k_means_answers_on_the_device(device):
    X, _, _ = table()
    expected, fitted = ds.KMeans(3).fit(X), ds.KMeans(3).fit(device.put(X))
    np.testing.assert_array_equal(host(fitted.labels_), expected.labels_)
    np.testing.assert_array_equal(host(fitted.transform(device.put(X))), expected.transform(X))
    assert fitted.score(device.put(X)) == expected.score(X)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64", "bool"])
def test_any_real_type_of_cpu_tensor(torch, dtype):
    X, targets, _ = table()
    X = torch.as_tensor(X > 3 if dtype == "bool" else np.sign(X - 3) * np.arange(600)[:, None]).to(
        getattr(torch, dtype)
    )
    X = X.T.contiguous().T.requires_grad_(X.is_floating_point())
    before, same = X.clone(), X.detach().double().numpy()
    fitted, expected = (ds.LinearRegression("huber").fit(rows, targets["number"]) for rows in (X, same))
    np.testing.assert_allclose(fitted.predict(X).numpy(), expected.predict(same), atol=1e-7)
    assert torch.equal(X, before)


def test_bad_input_gets_the_usual_messages(device):
    X, targets, weights = table(40_000)
    y, with_gap = targets["number"], X.copy()
    with_gap[39_000, 2] = np.nan
    fitted = ds.LinearRegression().fit(X, y)
    for message, call in {
        "NaN in column x2, row 39000": lambda: ds.LinearRegression().fit(device.put(with_gap), device.put(y)),
        "NaN in column x2": lambda: fitted.predict(device.put(with_gap)),
        "y contains NaN in row 39000": lambda: ds.NeuralRegressor().fit(device.put(X), device.put(with_gap[:, 2])),
        "inconsistent lengths": lambda: ds.LinearRegression().fit(device.put(X), device.put(y[1:])),
        "only one class": lambda: ds.LogisticRegression().fit(device.put(X), device.put(0 * y)),
        "negative in row": lambda: ds.LinearRegression().fit(device.put(X), y, device.put(weights - 1)),
        "must be 2D": lambda: ds.LinearRegression().fit(device.put(y), y),
        "no rows": lambda: ds.LinearRegression().fit(device.put(X[:0]), y[:0]),
        "has 3 features": lambda: fitted.predict(device.put(X[:, :3])),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_tensors_that_cannot_be_used_are_refused(torch):
    X, y = torch.eye(3), [1.0, 2.0, 3.0]
    for message, odd in {"sparse": X.to_sparse(), "real numbers": X * 1j, "meta device": X.to("meta")}.items():
        with pytest.raises(InputError, match=message):
            ds.LinearRegression().fit(odd, y)


@pytest.mark.parametrize("loss", ["where(p > y, p - y, m*(y - p))", lambda y, p, m: m * (y - p) ** 2])
def test_a_loss_reads_columns_beside_tensors(torch, loss):
    rng = np.random.default_rng(0)
    X, y, columns = rng.normal(size=(200, 2)), rng.normal(size=200), {"m": rng.uniform(1, 5, 200)}
    on_device = ds.LinearRegression(loss).fit(torch.asarray(X), torch.asarray(y), columns=columns)
    assert on_device.descent_.cost == pytest.approx(ds.LinearRegression(loss).fit(X, y, columns=columns).descent_.cost)


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (ds.LinearRegression(l1="auto"), "number"),
        (ds.LogisticRegression(l2="auto", cv=2, class_weight="balanced"), "three"),
    ],
    ids=str,
)
def test_the_same_penalty_is_chosen(device, estimator, target):
    X, targets, weights = table(200)
    expected, found = (clone(estimator).fit(put(X), targets[target], weights) for put in (np.asarray, device.put))
    assert found.penalty_path_.cv_losses == pytest.approx(expected.penalty_path_.cv_losses, rel=2e-3)


def test_choosing_a_penalty_brings_no_predictions_to_the_host(device):
    X, targets, weights = table(6_000, 8)
    ds.LogisticRegression(l1="auto", cv=2).fit(*map(device.put, (X, targets["two"], weights)))
    assert device.fetched < 4 * X.size  # a sample, y and the weights; not some for each of a hundred passes


def test_settings_may_be_tensors(device):
    X, targets, _ = table()
    y, low, start = targets["number"], np.array([0.0, -1.0, 0.0, -np.inf]), np.full(5, 0.25)
    for estimator, settings in [
        (ds.LinearRegression(), lambda put: {"start": put(start), "bounds": (put(low), put(np.array(0.5)))}),
        (ds.LinearRegression(), lambda put: {"bounds": {"x1": put(np.array([0.0, 0.01]))}}),
        (ds.KMeans(2), lambda put: {"start": put(X[:2])}),
    ]:
        expected = clone(estimator).set_params(**settings(np.asarray)).fit(X, y)
        fitted = clone(estimator).set_params(**settings(device.put)).fit(device.put(X), device.put(y))
        np.testing.assert_allclose(fitted.descent_.params, expected.descent_.params, rtol=1e-6, atol=1e-9)

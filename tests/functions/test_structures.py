"""`minimize` from a start that is a tensor, a JAX array or a dict of arrays."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import downslope as ds

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
Y = X @ rng.normal(size=(3, 2)) + [1, -2] + 0.3 * rng.normal(size=(40, 2))
BEST = np.linalg.lstsq(np.column_stack([X, np.ones(40)]), Y)[0]


def regression(convert):
    rows, targets = convert(X), convert(Y)
    start = {"w": convert(np.zeros((3, 2))), "b": convert(np.zeros(2))}
    return lambda p: ((rows @ p["w"] + p["b"] - targets) ** 2).mean(), start


def assert_solved(result, start, tolerance):
    assert result.verdict == "converged"
    assert list(result.solution) == ["w", "b"]
    for name, best in ("w", BEST[:3]), ("b", BEST[3]):
        found = result.solution[name]
        assert (type(found), found.dtype) == (type(start[name]), start[name].dtype)
        assert np.asarray(found) == pytest.approx(best, abs=tolerance)
        assert not np.asarray(start[name]).any()


def test_a_dict_of_numpy_arrays():
    cost, start = regression(np.array)
    result = ds.minimize(cost, start)
    assert_solved(result, start, 1e-7)
    assert result.names[-3:] == ["w[2,1]", "b[0]", "b[1]"]


def test_a_given_gradient_has_the_structure_in_any_order():
    cost, start = regression(np.array)

    def gradient(p):
        errors = X @ p["w"] + p["b"] - Y
        return {"b": errors.sum(axis=0) / 40, "w": X.T @ errors / 40}

    assert_solved(ds.minimize(cost, start, gradient), start, 1e-10)
    with pytest.raises(ds.InputError, match=r"w has shape \(3, 2\)"):
        ds.minimize(cost, start, lambda p: {"w": p["w"].T, "b": p["b"]})


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-10)])
def test_pytorch_gives_the_gradient(torch, dtype, tolerance):
    cost, start = regression(lambda values: torch.tensor(values.astype(dtype)))
    with torch.no_grad():
        result = ds.minimize(cost, start)
    assert_solved(pickle.loads(pickle.dumps(result)), start, tolerance)
    assert "PyTorch" in result.method and result.passes < 150


def test_jax_gives_the_gradient():
    cost, start = regression(jnp.asarray)
    result = ds.minimize(jax.jit(cost), start)
    assert_solved(result, start, 1e-5)
    assert "JAX" in result.method and result.passes < 150


def test_a_jax_cost_may_branch_and_rely_on_the_order_of_keys():
    def cost(p):
        second, first = p.values()
        return (first - 1) ** 2 + ((second - 2) ** 2 if second > -5 else 49.0)

    solution = ds.minimize(cost, {"b": jnp.array(0.0), "a": 0.0}).solution
    assert (float(solution["a"]), float(solution["b"])) == pytest.approx((1, 2))


def test_nested_parameters_and_bounds_on_a_whole_array():
    def cost(p):
        return np.sum((p["layers"][0] - [-1, 1]) ** 2) + np.sum((p["layers"][1]["scale"] + 2) ** 2)

    start = {"layers": (np.ones(2), {"scale": 0.0})}
    first, second = ds.minimize(cost, start, bounds={"layers.0": (0, None)}).solution["layers"]
    assert (*first, second["scale"]) == pytest.approx((0, 1, -2))


def test_a_float32_start_may_lie_on_its_bound(torch):
    result = ds.minimize(
        lambda x: (x - torch.tensor([1, -1])).square().sum(), torch.full((2,), 0.1), bounds={"x": (None, 0.1)}
    )
    assert (result.verdict, result.solution.tolist()) == ("converged", pytest.approx([0.1, -1]))


def test_a_failed_factorisation_is_outside_the_domain(torch):
    covariance = torch.tensor([[2e-3, 1e-3], [1e-3, 3e-3]], dtype=torch.float64)

    def cost(p):
        matrix = p[[0, 1, 1, 2]].reshape(2, 2)
        root = torch.linalg.cholesky(matrix)
        return 2 * root.diagonal().log().sum() + torch.cholesky_solve(covariance, root).trace()

    result = ds.minimize(cost, torch.tensor([1, 0.5, 1], dtype=torch.float64))
    assert (result.verdict, result.params) == ("converged", pytest.approx([2e-3, 1e-3, 3e-3]))


def test_plain_numbers_stay_one_flat_array():
    assert ds.minimize(lambda p: (p[0] - 1) ** 2, {"a": 0}).solution == {"a": pytest.approx(1)}
    assert ds.minimize("(x - 2)^2").solution == {"x": pytest.approx(2)}
    assert ds.minimize(lambda p: (p[0] - 1) ** 2, [0]).solution == pytest.approx([1])
    assert ds.minimize(lambda m: np.sum((m - np.eye(2)) ** 2), np.ones((2, 2))).solution == pytest.approx(np.eye(2))


def test_mistakes_with_tensors_are_named(torch):
    start = torch.ones(2)
    for cost, first, cause in [
        (lambda x: x.square().sum().item(), start, "cut off"),
        (lambda x: x[0] ** 2 + x[1].detach() ** 2, start, r"for x\[1\].*hidden from PyTorch"),
        (lambda x: np.square(x.numpy()).sum(), start, "written in PyTorch"),
        (lambda x: x, start, "one number"),
        (lambda x: x.sum(), start.bfloat16(), "16 bits"),
        (lambda x: x.sum(), start / 0, "finite"),
        (lambda p: 0, {"a": start, "b": jnp.ones(2)}, "one library"),
    ]:
        with pytest.raises(ds.InputError, match=cause):
            ds.minimize(cost, first)


def test_a_structured_run_can_be_drawn_and_reported(tmp_path):
    def cost(p):
        return np.sum((p["w"] - [1, 2]) ** 2 * [1, 5])

    result = ds.minimize(cost, {"w": np.zeros(2)}, learning_rate=0.05)
    assert ds.plot.surface(result, cost).data
    ds.report(result, tmp_path / "run.html", function=cost)
    assert "your_start" in (tmp_path / "run.html").read_text("utf-8")

"""The rules against padasip and scikit-learn, from the same start."""

import numpy as np
import padasip
import purelin
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import SGDRegressor

PADASIP = {
    "lms": (padasip.filters.FilterLMS, {"mu": 0.02}, {"rate": 0.02}),
    "nlms": (padasip.filters.FilterNLMS, {"mu": 0.7}, {"rate": 0.7}),
    "rls": (padasip.filters.FilterRLS, {"mu": 0.99, "eps": 0.1}, {"forget": 0.99, "rate": 10}),
}


def make_data(n, m, k=()):
    rng = np.random.default_rng(n + m)
    x = rng.standard_normal((n, m))
    return x, x @ rng.standard_normal((m, *k)) + 0.1 * rng.standard_normal((n, *k))


@pytest.mark.parametrize("m", [1, 5, 32])
@pytest.mark.parametrize("rule", PADASIP)
def test_filter_and_fit_agree_with_padasip(rule, m):
    filter_class, peer_options, options = PADASIP[rule]
    x, d = make_data(600, m)
    peer = filter_class(m, w="zeros", **peer_options)
    outputs, _, _ = peer.run(d, x)
    adaptive_filter = purelin.Filter(rule, bias=False, **options)
    assert_allclose(adaptive_filter.process(x, d), outputs, rtol=0, atol=1e-10)
    assert_allclose(adaptive_filter.weights[0], peer.w, rtol=0, atol=1e-11)
    model = purelin.fit(x, d, solver=rule, bias=False, epochs=1, **options)
    assert_allclose(model.weights[0], peer.w, rtol=0, atol=1e-11)


def test_rls_starts_as_padasip_does_by_default():
    x, d = make_data(300, 4)
    outputs, _, _ = padasip.filters.FilterRLS(4, mu=0.98, w="zeros").run(d, x)
    adaptive_filter = purelin.Filter("rls", forget=0.98, bias=False)
    assert_allclose(adaptive_filter.process(x, d), outputs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("rule", PADASIP)
def test_a_delay_line_agrees_with_padasip_on_the_delayed_matrix(rule):
    filter_class, peer_options, options = PADASIP[rule]
    signal = np.random.default_rng(1).standard_normal(900)
    d = np.convolve(signal, [0.5, -1, 0.25])[:900]
    outputs, _, _ = filter_class(8, w="zeros", **peer_options).run(
        d[7:], padasip.input_from_history(signal, 8)
    )
    adaptive_filter = purelin.Filter(rule, delays=range(8), bias=False, **options)
    actual = np.concatenate(
        [adaptive_filter.process(signal[i : i + 100], d[i : i + 100]) for i in range(0, 900, 100)]
    )
    assert np.isnan(actual[:7]).all()
    assert_allclose(actual[7:], outputs, rtol=0, atol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", ["C", "F", "float32"])
def test_lms_makes_the_updates_of_sgd_regressor(layout, weighted):
    x, y = make_data(2000, 19, (3,))
    x = x.astype(np.float32) if layout == "float32" else np.asarray(x, order=layout)
    row_weights = np.random.default_rng(2).uniform(0, 2, 2000) if weighted else None
    model = purelin.fit(x, y, solver="lms", rate=1e-4, epochs=3, row_weights=row_weights)
    mse_history = np.zeros(3)
    for epochs in (1, 2, 3):
        for c in range(3):
            peer = SGDRegressor(
                penalty=None,
                learning_rate="constant",
                eta0=1e-4,
                max_iter=epochs,
                tol=None,
                shuffle=False,
            ).fit(x.astype(np.float64), y[:, c], sample_weight=row_weights)
            residuals = peer.predict(x.astype(np.float64)) - y[:, c]
            mse_history[epochs - 1] += np.average(residuals**2, weights=row_weights) / 3
            if epochs == 3:
                assert_allclose(model.weights[c], peer.coef_, rtol=0, atol=1e-12)
                assert_allclose(model.bias[c], peer.intercept_[0], rtol=0, atol=1e-12)
    assert_allclose(model.report["mse_by_epoch"], mse_history, rtol=1e-9)

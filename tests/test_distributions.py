import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from prespec_runtime.distributions import f_tail, student_above


@given(st.floats(-10, -0.6), st.floats(0, 7))
def test_t_quantiles_agree_with_scipy(log_tail, log_df):
    assert student_above(10**log_tail, 10**log_df) == pytest.approx(stats.t.isf(10**log_tail, 10**log_df), rel=1e-9)


@given(st.floats(0, 1e6), st.integers(1, 500), st.integers(1, 10**6))
def test_f_tails_agree_with_scipy(statistic, between, within):
    assert f_tail(statistic, between, within) == pytest.approx(
        stats.f.sf(statistic, between, within), rel=1e-7, abs=1e-200
    )

import pytest

from ringfence.errors import InputError
from service.settings import ServiceSettings


@pytest.mark.parametrize(
    ("name", "value"),
    [("RINGFENCE_SHADOW_SHARE", value) for value in ("10%", "2", "nan")]
    + [("RINGFENCE_DRIFT_WINDOWS", value) for value in ("60", "0s", "1h,", "1h,2h,3h,4h,5h")],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        ServiceSettings()


def test_a_window_that_is_given_twice_counts_once():
    assert ServiceSettings(drift_windows="60m, 1h,2d").windows == {"1h": 3600, "2d": 172_800}

import pytest

from ringfence.errors import InputError
from ringfence.settings import Settings


def test_a_bad_variable_is_named_without_its_value(monkeypatch):
    class Patient(Settings):
        retries: int = 1

    monkeypatch.setenv("RINGFENCE_RETRIES", "hunter2")
    with pytest.raises(InputError, match=r"^RINGFENCE_RETRIES: Input should be a valid integer") as raised:
        Patient()
    assert "hunter2" not in str(raised.value)

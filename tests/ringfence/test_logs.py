import json
import logging

import pytest

from ringfence.errors import StoreError
from ringfence.logs import Formatter

CARD = "4111111111111111"


def logged(caplog, plain=False):
    (record,) = caplog.records
    return Formatter(plain=plain).format(record)


def test_a_record_is_one_line_of_json_with_its_extra_fields(caplog):
    logging.getLogger("service").warning("two\n%s", '"lines"', extra={"champion": 3})
    line = logged(caplog)
    assert "\n" not in line
    assert json.loads(line).items() >= {"level": "warning", "message": 'two\n"lines"', "champion": 3}.items()


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    "address", ["redis://:hunter2@db:1", "https://me:hun@ter2@db/x", "postgresql://db/x?password=hunter2&a=b"]
)
def test_no_password_in_an_address_is_logged(caplog, address, plain):
    logging.error("Cannot reach %s now.", address, exc_info=StoreError(address))
    line = logged(caplog, plain)
    assert "ter2" not in line
    assert line.count("db") >= 2


def test_an_unforeseen_error_shows_where_it_was_raised_but_not_the_value_that_it_quotes(caplog):
    def look_up(card):
        try:
            return {}[card]
        except KeyError as error:
            raise ValueError(card) from error

    try:
        look_up(CARD)
    except ValueError:
        logging.exception("A request failed.")
    error = json.loads(logged(caplog))["error"]
    assert CARD not in error
    assert all(part in error for part in ("KeyError", "ValueError", "in look_up"))


def test_an_error_in_the_message_shows_its_text_only_if_it_was_foreseen(caplog):
    logging.error("Failed %d times: %s, %s", 2, KeyError(CARD), StoreError("Redis is down."))
    assert json.loads(logged(caplog))["message"] == "Failed 2 times: KeyError, Redis is down."

import pytest
from durations import parse, spell

PAIRS = [("0s", 0), ("45s", 45), ("2m", 120), ("1h30m", 5400), ("2h5s", 7205)]


@pytest.mark.parametrize(("text", "seconds"), PAIRS)
def test_parse(text, seconds):
    assert parse(text) == seconds


@pytest.mark.parametrize(("text", "seconds"), PAIRS)
def test_spell(text, seconds):
    assert spell(seconds) == text


@pytest.mark.parametrize("text", ["", "10", "3x"])
def test_nonsense_is_refused(text):
    with pytest.raises(ValueError):
        parse(text)

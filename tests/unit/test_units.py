import pytest

from stanch.errors import StanchError
from stanch.units import (
    GB,
    MB,
    format_duration,
    format_size,
    parse_duration,
    parse_limit,
    parse_size,
)


@pytest.mark.parametrize("text", ["8G", "8gb", "8 GiB", " 8\xa0GB ", "8Gi", "8192M", "8589934592"])
def test_spellings_of_a_size(text):
    assert parse_size(text) == 8 * GB


@pytest.mark.parametrize(
    "text",
    ["1.5h", "90m", "90 min", "1h30m", "1 hour 30 minutes", "5400", "01:30:00", "90:00", "0-1:30"],
)
def test_spellings_of_a_duration(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize("text", ["", "G", "-1G", "1,5G", "8 GG", "nan", "1e3G", "0G", "9" * 400])
def test_what_is_no_size(text):
    with pytest.raises(StanchError):
        parse_size(text)


@pytest.mark.parametrize(
    "text", ["", "h", "-5s", "1,5h", "0", "5ms", "1h30", "1:75", "00:00:00", "inf"]
)
def test_what_is_no_duration(text):
    with pytest.raises(StanchError):
        parse_duration(text)


def test_slurms_days():
    assert [*map(parse_duration, ["2-12", "1-00:00:30"])] == [60 * 3600, 86430]


@pytest.mark.parametrize("text", ["80%", " 80 %", "80.0\xa0%"])
def test_spellings_of_a_share(text):
    assert parse_limit(text) == 0.8


@pytest.mark.parametrize("text", ["%", "0%", "0.8%", "101%", "80%%", "80,5%"])
def test_what_is_no_share(text):
    with pytest.raises(StanchError):
        parse_limit(text)


def test_figures_are_rounded_for_reading():
    sizes = [2048, 1.24 * MB, 99.7 * MB, 1000 * MB, 26.3 * GB]
    assert [*map(format_size, sizes)] == ["2 KB", "1.2 MB", "100 MB", "1,000 MB", "26 GB"]
    assert [*map(format_duration, [59, 4260, 9000, 4e5])] == ["59 s", "71 min", "2.5 h", "4.6 days"]

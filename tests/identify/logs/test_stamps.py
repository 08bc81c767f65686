"""However its times are written, a log has the axis that `datetime` gives, or is refused with the reason."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from evocontrol.errors import InputError
from evocontrol.identify.logs.log import read_log

ROWS = np.arange(120)
HEATER, TEMPERATURE = np.where(ROWS < 30, 30, 70), np.round(45 + np.sqrt(ROWS), 2)


def axis(step, gap=0, at=60):
    return ROWS * float(step) + gap * (at <= ROWS)


def moments(start, seconds, zone="UTC"):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [(first + timedelta(seconds=each)).astimezone(ZoneInfo(zone)) for each in seconds]


@pytest.fixture
def read(tmp_path):
    def read(cells, header="time", mark=",", newest_first=False, **options):
        lines = [mark.join(map(str, row)) for row in zip(cells, HEATER, TEMPERATURE, strict=True)]
        lines = [mark.join([header, "heater", "temp"]), *lines[:: -1 if newest_first else 1]]
        (tmp_path / "log.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_log(tmp_path / "log.csv", **options)

    return read


def assert_axis(log, seconds):
    np.testing.assert_allclose(log.times, seconds, atol=1e-3)
    np.testing.assert_array_equal(log.outputs, [TEMPERATURE])


FORMS = [
    ("time", "%Y-%m-%d %H:%M:%S"),
    ("time", "%Y-%m-%dT%H:%M:%S.%fZ"),
    ("time", "%Y%m%dT%H:%M:%S"),
    ("time", "%d.%m.%Y %H:%M"),
    ("time", "%d/%m/%Y %H:%M:%S"),
    ("time", "%m/%d/%y %I:%M:%S %p"),
    ("time", "%a %b %d %H:%M:%S %Y"),
    ("time", "%a %b %d %H:%M:%S %Z %Y"),
    ("time", '"%a, %d %b %Y %H:%M:%S %z"'),
    ("time", "%a %b %d %Y %H:%M:%S GMT%z (Central European Time)"),
    ("time", "%b %d %H:%M:%S"),
    ("time", "%H:%M:%S %d-%b-%Y"),
    ("time", "%Y年%m月%d日 %H:%M:%S"),
    ("date,time", "%Y-%m-%d,%H:%M:%S"),
    ("date,time", "%Y%m%d,%H:%M"),
    ("date,time", "%Y-%m-%d 00:00:00,%H:%M:%S"),
    ("time,day", "%I:%M:%S %p,%d %B %Y"),
    ("date,time,half", "%m/%d/%Y,%I:%M:%S,%p"),
    ("date,time,zone", "%d.%m.%Y,%H:%M:%S,%Z"),
    ("year,month,day,time", "%Y,%m,%d,%H:%M:%S"),
]
STARTS = ["2023-02-28 22:00", "2024-02-28 23:00", "2023-12-31 22:30", "2024-01-02 11:00", "2024-07-10 00:30"]


@pytest.mark.parametrize(("header", "form"), FORMS)
def test_no_form_of_date_gives_a_wrong_axis(header, form, read):
    rng, refusals = np.random.default_rng(0), []
    for start in STARTS * 4:
        seconds = axis(rng.choice([60, 900, 3600]), rng.choice([0, 3600, 86400, 31 * 86400]), rng.integers(1, 120))
        cells = [moment.strftime(form) for moment in moments(start, seconds)]
        try:
            assert_axis(read(cells, header, newest_first=rng.random() < 0.3), seconds)
        except InputError as error:
            refusals.append(str(error))
    assert all("days apart" in message for message in refusals), refusals
    leaves_doubt = "/" in form or "%Y" not in form  # about the order of day and month, or about 29 February
    assert len(refusals) <= 4 * leaves_doubt


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "Europe/Dublin", "America/Chicago"])
@pytest.mark.parametrize("start", ["2024-03-09", "2024-03-30", "2024-10-26", "2024-11-02"])
def test_a_marked_change_of_zone_is_applied(zone, start, read):
    seconds = axis(1800)
    for header, form, mark in [
        ("time", "%Y-%m-%d %H:%M:%S %Z", ","),
        ("time", "%Y-%m-%d %H:%M:%S %Z", " "),
        ("time", "%a %b %d %H:%M:%S %Z %Y", " "),
        ("time", "%Y-%m-%d %H:%M:%S%z", ","),
        ("date,time,zone", "%Y-%m-%d,%H:%M:%S,%Z", ","),
    ]:
        assert_axis(read([moment.strftime(form) for moment in moments(start, seconds, zone)], header, mark), seconds)


def test_a_change_between_unknown_zones_is_refused(read):
    with pytest.raises(InputError, match="offset of 'IDT' is not known"):
        read([f"{moment:%Y-%m-%d %H:%M:%S %Z}" for moment in moments("2024-03-28", axis(1800), "Asia/Jerusalem")])


@pytest.mark.parametrize("step", [60, 900, 3600])
@pytest.mark.parametrize("newest_first", [False, True])
def test_local_times_with_no_zone(step, newest_first, read):
    def local(change, form="%Y-%m-%d %H:%M:%S", header="time"):
        cells = [moment.strftime(form) for moment in moments(change, axis(step) - 60 * step, "Europe/Berlin")]
        return read(cells, header, newest_first=newest_first)

    with pytest.raises(InputError, match="skips just one hour"):
        local("2024-03-31 01:00")
    with pytest.raises(InputError, match="repeats just one hour"):
        local("2024-10-27 01:00", "%H:%M:%S")
    if step == 3600:  # the hour that comes twice may be a row that was written twice
        with pytest.raises(InputError, match="repeats just one hour"):
            local("2024-10-27 01:00")
        return
    for log in (local("2024-10-27 01:00"), local("2024-10-27 01:00", "%d.%m.%Y,%H:%M:%S", "date,time")):
        assert_axis(log, axis(step))
        assert "put back an hour" in log.notes[0]


@pytest.mark.parametrize(
    ("start", "zone"), [("2024-03-31 01:00", "Z"), ("2024-03-27 01:00", ""), ("2024-07-07 01:00", "")]
)
def test_an_hours_gap_stays_where_no_clock_can_have_changed(start, zone, read):
    seconds = axis(60, 3600)
    assert_axis(read([f"{moment:%Y-%m-%dT%H:%M:%S}{zone}" for moment in moments(start, seconds)]), seconds)


def test_day_and_month_are_not_guessed_across_a_gap(read):
    with pytest.raises(InputError, match=r"'01/02/2024' and '01/03/2024' may be 1 or 29 days apart"):
        read([f"{moment:%m/%d/%Y %H:%M:%S}" for moment in moments("2024-01-02 10:00", axis(60, 80_000))])


def test_a_date_that_is_written_only_when_it_changes(read):
    seconds = axis(1800, 2 * 86400)
    times = moments("2024-01-10 09:00", seconds)
    dates = [f"{now:%Y-%m-%d}" * (not n or now.day != times[n - 1].day) for n, now in enumerate(times)]
    for header, mark in (("time", " "), ("date,time", ",")):
        assert_axis(
            read([f"{day}{mark}{now:%H:%M:%S}" for day, now in zip(dates, times, strict=True)], header), seconds
        )


def test_dates_beside_numbers_and_stopwatches(read):
    seconds = axis(900, 86400, at=100)
    times = moments("2024-01-10 23:00", seconds)
    assert_axis(read([f"{45301 + t.day - 10},{t:%H:%M:%S}" for t in times], "date,time"), seconds)
    assert_axis(read([f"{t:%Y-%m-%d},{t.hour + t.minute / 60}" for t in times], "date,time (h)"), seconds)
    seconds = axis(60)
    times = [(t, timedelta(seconds=s)) for t, s in zip(moments("2024-01-10 23:00", seconds), seconds, strict=True)]
    assert_axis(read([f"{t:%Y-%m-%d},{watch}" for t, watch in times], "date,elapsed"), seconds)
    assert_axis(read([f"{t:%Y-%m-%d,%H:%M:%S},{watch}" for t, watch in times], "date,time,test time"), seconds)
    assert_axis(read([f"2024-01-10,{t:%H:%M:%S}" for t, _ in times], "test date,time"), seconds)
    with pytest.raises(InputError, match="time of day or the time since the start"):
        read([f"{t:%Y-%m-%d},{watch}" for t, watch in times], "date,time")


def test_a_row_a_day(read):
    seconds = axis(86400, 86400)
    assert_axis(read([f"{moment:%d/%m/%Y}" for moment in moments("2024-01-01", seconds)], "date"), seconds)
    with pytest.raises(InputError, match="dates with no time of day"):
        read([f"{moment:%Y-%m-%d}" for moment in moments("2024-01-01", axis(3600))], "date")


@pytest.mark.parametrize(("first", "step"), [(45301, 86400), (45301.25, 3600), (45301.25, 60), (0.9, 300)])
def test_a_spreadsheets_days_are_not_taken_for_seconds(first, step, read):
    days = first + axis(step) / 86400
    cells, header = [f"{day % 1 if first < 1 else day:.10f}" for day in days], "date" if step == 86400 else "time"
    with pytest.raises(InputError, match="--time-unit d"):
        read(cells, header)
    assert_axis(read(cells, header, time_unit="d"), axis(step))


@pytest.mark.parametrize("spelt", [str, lambda span: str(pd.Timedelta(span))])
def test_durations_run_past_a_day_and_before_zero(spelt, read):
    seconds = axis(1800, 3600, at=6)
    assert_axis(read([f'"{spelt(timedelta(seconds=each - 3600))}"' for each in seconds]), seconds)


def test_a_clock_that_was_reset_is_not_taken_to_wrap(read):
    with pytest.raises(InputError, match="goes back"):
        read([str(timedelta(seconds=each % 3480)) for each in axis(58)])
    with pytest.raises(InputError, match="goes back"):  # in a pause from 22:00 until 10:30
        read([f"{moment:%H:%M:%S}" for moment in moments("2024-01-10 21:00", axis(60, 45_000))])


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("form", ["h:mm:ss", "[h]:mm:ss"])
@pytest.mark.parametrize(("first", "gap"), [(23.0, 0), (23.75, 0), (10.0, 90_000)])
def test_a_workbooks_times_past_midnight(epoch, form, first, gap, tmp_path):
    book, seconds = openpyxl.Workbook(), axis(60, gap)
    book.epoch = epoch
    book.active.append(["Time", "Heater", "Temp"])
    for row in zip(first / 24 + seconds / 86400, HEATER, TEMPERATURE, strict=True):
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = form
    book.save(tmp_path / "log.xlsx")
    assert_axis(read_log(tmp_path / "log.xlsx"), seconds)


def test_frames_are_read_as_files_are():
    seconds = axis(3600, 86400)
    stamps, signals = pd.Timestamp("2024-01-10") + pd.to_timedelta(seconds, "s"), {"u": HEATER, "y": TEMPERATURE}
    for time in (stamps.time, stamps - stamps.normalize()):
        assert_axis(read_log(pd.DataFrame({"date": stamps.normalize(), "time": time, **signals})), seconds)
    local = pd.date_range("2024-03-31", periods=len(ROWS), freq="min", tz="UTC").tz_convert("Europe/Berlin")
    with pytest.raises(InputError, match="skips just one hour"):
        read_log(pd.DataFrame(signals, index=local.tz_localize(None)))

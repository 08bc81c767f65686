"""The sample log, saved in every way that people do, must read as the same numbers."""

import re
import unicodedata
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from evocontrol.errors import InputError
from evocontrol.identify.logs.log import read_log
from evocontrol.identify.tuning.pairing import paired_fits

SAMPLE = Path(__file__).parents[3] / "examples" / "oven_log.csv"
TIMES, HEATER, TEMPERATURE = np.loadtxt(SAMPLE, delimiter=",", skiprows=2, unpack=True, encoding="utf-8")
HEADER = "time (s),heater (%),temperature (°C)"
START = datetime(2024, 4, 3, 23, 57, 30)  # midnight falls within the log, and 03/04 could be March


def text(row="{t:g},{u:g},{y:.2f}", header=HEADER, start=START, scale=1.0):
    lines = [
        row.format(t=t * scale, u=u, y=y, at=start + timedelta(seconds=t), i=int(t), big=y * 100)
        for t, u, y in zip(TIMES, HEATER, TEMPERATURE, strict=True)
    ]
    return "\n".join([header] * bool(header) + lines) + "\n"


def european(content):
    return content.replace(",", ";").replace(".", ",")


def edited(change, content=None):
    lines = (content or text()).splitlines()
    return "\n".join(change(lines))


def read(tmp_path, content, **options):
    path = tmp_path / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log(path, **options)


def assert_sample(log, scale=1):
    np.testing.assert_allclose(log.times, TIMES, atol=1e-3)
    np.testing.assert_array_equal(log.inputs, [HEATER])
    np.testing.assert_allclose(log.outputs, [TEMPERATURE * scale], rtol=1e-12)


SAME = {
    "tabs": text().replace(",", "\t"),
    "bars": text().replace(",", " | "),
    "spaces": text().replace(",", " "),
    "aligned": text("{t:8g} {u:8g} {y:9.2f}", "#   time (s)  heater (%)  temperature (°C)"),
    "aligned with tabs": text("{t:g}\t\t{u:g}\t\t{y:.2f}", "time (ms)\theater (%)\ttemperature", scale=1e3),
    "semicolons, with bars in a column": text("{t:g};{u:g};{y:.2f};ok", "t;u;y;state").replace(
        "1;ok", "1;a|b|c|d|e|f|g"
    ),
    "wide": text("{t:g},{u:g},{y:.2f}" + ",1.5" * 150, HEADER + "".join(f",spare {n}" for n in range(150))),
    "comma and tab": text().replace(",", ",\t"),
    "quoted": text('"{t:g}","{u:g}","{y:.2f}"', '"time, s","heater, %","temperature"'),
    "decimal commas": european(text()),
    "decimal commas, no header": european(text("{t:.1f},{u:.1f},{y:.3f}", "")),
    "three decimals": european(text("{t:g},{u:g},{y:.3f}")),
    "decimal commas, tabs": european(text()).replace(";", "\t"),
    "decimal commas, spaces": european(text("{t:.1f},{u:.1f},{y:.2f}")).replace(";", " "),
    "decimal commas, quoted": european(text('{t:g},{u:g},"{y:.2f}"')).replace(";", ","),
    "utf-8 mark": text().encode("utf-8-sig"),
    "utf-16": text().replace(",", "\t").encode("utf-16"),
    "windows": text(header="Zeit [µs],Stellgröße,Temperatur °C", scale=1e6).replace("\n", "\r\n").encode("cp1252"),
    "shift-jis": text(header="時間,入力,温度").encode("shift_jis"),
    "a byte-order mark in a joined file": "Oven\n\ufeff" + text(header="ms,u,y", scale=1e3),
    "doubled returns": text().replace("\n", "\r\r\n"),
    "title": 'Oven test, 3 April, 2" probe\n\n' + text(),
    "title, no header": "Oven test\n" + text(header=""),
    "title with commas, no header": "Oven test, run two, by day\n\n" + text(header=""),
    "preamble of numbers": "Rate,1,1\nRange,0,100\n1,2,3\n" + text(),
    "message after header": edited(
        lambda rows: [rows[0], "Sensor found, heater ready", *rows[1:]], text(header="millis,u,y", scale=1e3)
    ),
    "no header": text(header=""),
    "no header, time last": text("{y:.2f},{u:g},{t:g}", ""),
    "numbered header": text(header="0,1,2"),
    "index column": text("{i},{t:g},{u:g},{y:.2f}", "," + HEADER),
    "setpoint and comment": text("{t:g},{u:g},{u:g},{y:.2f},fine", "t,SP,OP,PV,comment"),
    "capitals": text(header="TIME (MS),HEATER,TEMPERATURE", scale=1e3),
    "unit after name": text(header="time_ms,u,y", scale=1e3),
    "unit in camel case": text(header="timeMs,u,y", scale=1e3),
    "unit after a slash": text("{t:.9f},{u:g},{y:.2f}", "t/min,u,y", scale=1 / 60),
    "unit alone": text("{t:.9f},{u:g},{y:.2f}", "Hours,u,y", scale=1 / 3600),
    "row of units": text(header="time,heater,temperature\nms,%,degC", scale=1e3),
    "row of spelt units": text(header="time,heater,temperature\nmilliseconds,percent,Celsius", scale=1e3),
    "units in cells": text("{t:g} ms,{u:g}%,{y:.2f} °C", "time,u,y", scale=1e3),
    "labels in cells": text("ms:{t:g},pwm:{u:g},temp:{y:.2f}", "", scale=1e3),
    "serial monitor": text("{at:%H:%M:%S}.250 -> {u:g},{y:.2f}", ""),
    "a PID library's names": text("{t:g},{y:.2f},{u:g}", "Time,Input,Output"),
    "empty rows": text().replace("\n", "\n\n,,\n"),
    "newest first": edited(lambda rows: [rows[0], *rows[:0:-1]]),
    "rows twice": edited(lambda rows: [rows[0], *np.repeat(rows[1:], 2)]),
    "rows out of turn": edited(lambda rows: [*rows[:50], rows[51], rows[50], *rows[52:]]),
    "footer": text() + "Total,28800,48000\nEnd of test\n",
    "cut-off lines": edited(lambda rows: ["0,51.9", *rows[1:], "500,6"]),
    "unix time": text("17120{i:05},{u:g},{y:.2f}"),
    "clock": text("{at:%H:%M:%S},{u:g},{y:.2f}", "Time,u,y"),
    "clock with decimal comma": european(text("{at:%H:%M:%S}.500,{u:g},{y:.2f}", "")),
    "12-hour clock": text("{at:%I:%M:%S %p},{u:g},{y:.2f}", "Time,u,y"),
    "12-hour dial": text("{at:%I:%M:%S},{u:g},{y:.2f}", "Time,u,y", start=datetime(2024, 1, 1, 12, 58)),
    "minutes and seconds": text("{at:%M:%S}.0,{u:g},{y:.2f}", "Time,u,y"),
    "minutes and seconds, named": text("{at:%M:%S},{u:g},{y:.2f}", "Time (mm:ss),u,y"),
    "iso": text("{at:%Y-%m-%dT%H:%M:%S}Z,{u:g},{y:.2f}", "stamp,u,y"),
    "iso with zone": text("{at:%Y-%m-%d %H:%M:%S}-03:30,{u:g},{y:.2f}", "stamp,u,y"),
    "day first": text("{at:%d/%m/%Y %H:%M:%S},{u:g},{y:.2f}", "Date,u,y"),
    "month first": text("{at:%m/%d/%y %I:%M:%S %p}\t{u:g}\t{y:.2f}", "Date\tu\ty"),
    "month by name": text("{at:%d-%b-%Y %H:%M:%S};{u:g};{y:.2f}", ""),
    "date between spaces": text("{at:%d.%m.%Y %H:%M:%S} {u:g} {y:.2f}", "time u y"),
    "date and time between spaces": text("{at:%d.%m.%Y %H:%M:%S} {u:g} {y:.2f}", "date time u y"),
    "date and time apart": text("{at:%d.%m.%Y},{at:%H:%M:%S},{u:g},{y:.2f}", "Date,Time,u,y"),
    "wrapped header": text(header='"time\n(ms)","heater\n(%)",temperature', scale=1e3),
    "unit on the header's second line": text(header='"Elapsed time\r\nmilliseconds",u,y', scale=1e3),
    "unit glued to the name": text(header="runtimeinms,u,y", scale=1e3),
    "unit in Russian": text(header='"Время, мс",u,y', scale=1e3),
    "a stray quote": text().replace("\n250,", '\n"250,'),
    "stray quotes in several fields": text().replace("\n250,", '\n250,"').replace("\n252,", '\n"252,'),
    "a stray quote in the title": '"Oven, run 2\n' + text(header='"t","u","y"'),
    "ditto marks": text('{t:g},{u:g},{y},"', "t,u,y,remark"),
    "a remark of two lines": text("{t:g},ok,{u:g},{y}", "t,remark,u,y").replace("\n9,ok", '\n9,"door\nopen, briefly"'),
    "aligned names with spaces": text("{t:10g}  {u:10g}  {y:10}", "Time ms  Heater power  Oven temp", scale=1e3),
    "labels and spaces": text("Time: {t:g} ms, PWM: {u:g}, Temp: {y} C", "", scale=1e3),
    "a terminal's brackets": text("[{at:%H:%M:%S}] {u:g},{y}", ""),
    "time of day": text(header="Time of day,u,y"),
    "a title with a duration": "Logged every 1000 ms for 8 minutes\n" + text(header="Sample time,pulse (us),y"),
    "durations": text("0 days {at:%H:%M:%S},{u:g},{y}", start=datetime(2024, 3, 1)),
    "summer time ends": text("{at},{u:g},{y}", start=datetime(2024, 10, 27, 2, 58)).replace(" 03:", " 02:"),
    "clock and elapsed": text("{at:%H:%M:%S},{t:g},{u:g},{y:.2f}", "Clock,Elapsed (s),u,y"),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_log(name, tmp_path):
    assert_sample(read(tmp_path, SAME[name]))


@pytest.mark.parametrize(
    "content",
    [
        text('{t:g},{u:g},"{big:,.0f}"'),
        text("{t:g}\t{u:g}\t{big:,.1f}", "t\tu\ty"),
        european(text("{t:g},{u:g},{big:_.1f}")).replace("_", "."),
        european(text("{t:.1f},{u:g},{big:_.0f}")).replace("_", "."),
        european(text("{t:g},{u:g},{big:_.1f}")).replace("_", "\u00a0"),
    ],
    ids=range(5),
)
def test_thousands_marks(content, tmp_path):
    assert_sample(read(tmp_path, content), scale=100)


AMBIGUOUS = {
    "thousands or decimals": (
        text("{t:g}\t{u:g}\t{y:.3f}", "").replace(".", ","),
        "--decimal",
        {"decimal": "comma"},
    ),
    "two-part clock": (text("{at:%M:%S},{u:g},{y:.2f}"), "hours:minutes or", {"time_unit": "s"}),
    "unit in the preamble": (
        "Time unit: ms\n" + text(header="t,u,y", scale=1e3),
        "speaks of 'ms'",
        {"time_unit": "ms"},
    ),
    "header unlike the rows": (text(header="# millis pwm temp", scale=1e3), "speaks of", {"time_unit": "ms"}),
    "unit in a column": (text("{t:g},ms,{u:g},{y}", "t,unit,u,y", scale=1e3), "speaks of", {"time_unit": "ms"}),
    "days": (text("{t:.9f},{u:g},{y}", "t,u,y", scale=1 / 86400), "--time-unit d", {"time_unit": "d"}),
    "ticks": (text(header="time (ticks),u,y", scale=50), "unit of time", {"time_unit": 0.02}),
    "scaled unit": (text(header="time (10 ms),u,y", scale=100), "unit of time", {"time_unit": "0.01"}),
    "sample numbers": (text(header="sample,u,y"), "a count", {"time_unit": "1"}),
    "unix milliseconds": (
        text("17120{i:05}000,{u:g},{y:.2f}", "t,u,y"),
        "--time-unit ms",
        {"time_unit": "MS"},
    ),
    "hardly seconds": (text(header="time,u,y", scale=100), "milliseconds, at 100", {"time_unit": 0.01}),
    "steps": (text(header="step,u,y"), "a count", {"time_unit": "s"}),
    "a data frame's row numbers": (text(header=",u,y"), "a count", {"time_unit": "s"}),
    "m for minutes or milliseconds": (text(header="time_m,u,y"), "unit of time", {"time_unit": "s"}),
    "unknown unit after a slash": (text(header="t/godz,u,y"), "unit of time", {"time_unit": "s"}),
    "noise in the time's name": ("\x02,h\x1b(" + text(header="t,u,y"), "unit of time", {"time_unit": "s"}),
    "two sensors": (text("{t:g},{u:g},{y:.2f},{big}", "t,u,a,b"), "output may be column 3", {"output": "A"}),
    "two clocks": (
        text("{at:%H:%M:%S},{t:g},{u:g},{y:.2f}", "clock,time,u,y", scale=1e3),
        "--time",
        {"time": 1, "output": "y"},
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_file_asks_and_the_answer_reads_it(name, tmp_path):
    content, question, answer = AMBIGUOUS[name]
    with pytest.raises(InputError, match=question):
        read(tmp_path, content)
    assert_sample(read(tmp_path, content, **answer))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no rows of numbers"),
        (bytes(range(256)) * 20, {}, "not text|no rows|no table"),
        (text().replace(".", ","), {}, "3 names for 4 fields"),
        (text("{t:g},{u:g},{y:g}", "").replace(".", ","), {}, "decimal commas"),
        (text() + text(), {}, "goes back by 499 s at row 503"),
        (edited(lambda rows: rows[:12]), {}, "too short: it has 11 rows"),
        (text("{u:g},{y:.2f}", "u,y"), {}, "no column of times"),
        (text().replace("1\n", "1..\n"), {}, r"Row \d+ of the log has '\d+.\d1..' in column 3"),
        (text(), {"output": "temprature"}, "Did you mean 'temperature"),
        (text("{at:%H%M%S},{u:g},{y}", "t,u,y", datetime(2024, 1, 1, 9)), {}, "without colons"),
        (text(), {"time": 0}, "the first is 1"),
        (text(), {"input": 2, "output": "heater"}, "different columns"),
        (text(), {"time_unit": "weeks"}, "Unknown time unit"),
        (text(), {"sample_time": 0}, "above zero"),
        (text(), {"sample_time": 1, "time": 1}, "not both"),
    ],
    ids=range(15),
)
def test_bad_input_names_its_cause(content, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **options)


@pytest.mark.parametrize(
    ("encoding", "header", "scale"),
    [
        ("utf-8", "時間(ミリ秒),ヒーター出力,温度", 1e3),
        ("gbk", "时间(毫秒),加热功率,温度", 1e3),
        ("cp1251", "Время (мс),Мощность,Температура", 1e3),
        ("cp1252", "Durée (ms),Débit,Température", 1e3),
        ("cp1252", "time_µs,heater,temperature °C", 1e6),
        *((encoding, "t (µs),u,温度", 1e6) for encoding in ("utf-8", "utf-16", "utf-16-le", "utf-16-be")),
    ],
)
def test_names_and_units_in_other_encodings(encoding, header, scale, tmp_path):
    time, cause, effect = header.split(",")
    content = text(header=header, scale=scale).encode(encoding)
    assert_sample(read(tmp_path, content))
    assert_sample(read(tmp_path, content, time=time, input=cause, output=effect))


@pytest.mark.parametrize("name", ["temperature (°C)", "T °F", "flow (m³/h)", "strain (µm/m)"])
def test_a_windows_header_keeps_its_signs(name, tmp_path):
    log = read(tmp_path, text(header=f"time (s),heater (%),{name}").encode("cp1252"))
    assert log.output_sources[0].name == unicodedata.normalize("NFKC", name)


def test_a_time_unit_in_an_encoding_that_is_not_read_is_asked_for(tmp_path):
    content = text(header="時間(ミリ秒),ヒーター出力,温度", scale=1e3).encode("shift_jis")
    with pytest.raises(InputError, match="--time-unit"):
        read(tmp_path, content)
    assert_sample(read(tmp_path, content, time_unit="ms"))


@pytest.mark.parametrize("header", ["time (ms),u,y", ""])
def test_serial_noise_before_the_table(header, tmp_path):
    for seed in range(20):
        noise = np.random.default_rng(seed).bytes([5, 50, 200, 1000][seed % 4])
        assert_sample(read(tmp_path, noise + b"\r\n" + text(header=header, scale=1e3 if header else 1).encode()))


def test_a_message_counts_the_lines_of_a_wrapped_header(tmp_path):
    with pytest.raises(InputError, match="goes back by 499 s at row 503"):
        read(tmp_path, text(header='"time\n(s)",u,y') + text(header=""))


def test_summer_time_does_not_bend_stamps_that_give_their_zone(tmp_path):
    stamps = pd.date_range("2024-10-27 00:58", periods=len(TIMES), freq="s", tz="UTC").tz_convert("Europe/Berlin")
    frame = pd.DataFrame({"u": HEATER, "y": TEMPERATURE}, index=stamps)
    assert_sample(read_log(frame))
    assert_sample(read(tmp_path, frame.to_csv()))


@pytest.mark.parametrize(
    "time",
    [
        float,
        lambda t: START + timedelta(seconds=t),
        lambda t: (START + timedelta(seconds=t)).time(),
        lambda t: timedelta(seconds=t),
    ],
)
def test_workbooks(time, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the test"])
    sheet = book.create_sheet("Data")
    for row in (["Oven"], [], [None, "Time", "Heater", "Temperature"]):
        sheet.append(row)
    for t, u, y in zip(TIMES, HEATER, TEMPERATURE, strict=True):
        sheet.append([None, time(t), u, y])
    book.save(tmp_path / "log.XLSX")
    assert_sample(read_log(tmp_path / "log.XLSX"))
    book.copy_worksheet(sheet)
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read_log(tmp_path / "two.xlsx")
    assert_sample(read_log(tmp_path / "two.xlsx", sheet="Data"))


def test_a_damaged_workbook(tmp_path):
    (tmp_path / "log.xlsx").write_text("not a workbook")
    with pytest.raises(InputError, match="damaged"):
        read_log(tmp_path / "log.xlsx")


def test_arrays_and_frames():
    table = np.column_stack([TIMES, HEATER, TEMPERATURE])
    frame = pd.DataFrame(table, columns=["t", "u", "y"])
    assert_sample(read_log(time=TIMES, input=list(HEATER), output=frame.y))
    assert_sample(read_log(time=TIMES.astype("timedelta64[s]"), input=HEATER, output=TEMPERATURE))
    for source in (table, table.T, table.tolist(), (TIMES, HEATER, TEMPERATURE), frame, frame.set_index("t")):
        assert_sample(read_log(source))
    assert_sample(read_log(frame.to_dict("list"), time="t", input="u", output="y"))
    assert_sample(read_log(frame.to_records(index=False)))
    assert_sample(read_log(pd.DataFrame(table), time=0, input=1, output=2))
    with pytest.raises(InputError, match="differ in length: 500, 499, 500"):
        read_log(time=TIMES, input=HEATER[1:], output=TEMPERATURE)
    with pytest.raises(InputError, match="A log is"):
        read_log(3)


def test_a_switch_is_one_or_zero(tmp_path):
    log = read(tmp_path, text().replace(",20,", ",OFF,").replace(",60,", ",ON,"))
    np.testing.assert_array_equal(log.inputs, [HEATER > 20])


def test_the_numbered_sensor_of_the_only_input_that_moves(tmp_path):
    log = read(tmp_path, text("{t:g},{big},{y:.2f},0,{u:g}", "Time,T1,T2,Q1,Q2"))
    assert [each.name for each in (*log.input_sources, *log.output_sources)] == ["Q2", "T2"]


def test_the_summary_says_how_time_was_understood(tmp_path):
    assert read(tmp_path, text(header="")).time_unit == "seconds, assumed"
    assert read(tmp_path, SAME["capitals"]).time_unit == "milliseconds, as the log says"
    assert read(tmp_path, text(), time_unit="min").times[-1] == 499 * 60


ROUGH = {
    "gaps": edited(lambda rows: rows[:150] + rows[190:300] + rows[380:]),
    "uneven": edited(lambda rows: [row for i, row in enumerate(rows) if i < 33 or i * i % 7 < 3]),
    "missing readings": edited(
        lambda rows: [row if i % 9 != 4 else row[: row.rindex(",") + 1] for i, row in enumerate(rows)]
    ),
    "input on change only": edited(lambda rows: [*rows[:32], *(row.replace(",60,", ",,") for row in rows[32:])]),
    "sensor not ready": edited(lambda rows: [rows[0], "0,20,0", "1,20,0", "2,20,0", *rows[4:]]),
    "one signal a row": text("{t:g},{u:g},\n{t:g},,{y}"),
    "glitches": edited(lambda rows: [*rows[:100], "99,60,-127", "100,60,-127", *rows[102:-1], "499,60,11"]),
    "coarse clock": edited(
        lambda rows: [
            rows[0],
            *(f"{i // 5 * 5}{row[row.index(',') :]}" for i, row in enumerate(rows[1:]) if i > 1),
        ]
    ),
    "step in the first row": edited(lambda rows: [rows[0], *rows[31:]]),
}


@pytest.mark.parametrize("name", ROUGH)
def test_rough_logs_give_the_true_model(name, tmp_path):
    before = 20 if "first row" in name else None
    model = paired_fits(read(tmp_path, ROUGH[name], input_before=before), before)[1][0].model
    assert model.gain == pytest.approx(1.5, rel=0.003)
    assert model.time_constants == pytest.approx((90, 25), rel=0.02)
    assert model.dead_time == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize("cell", ["BZ900000", "XFD1048576"])
def test_a_far_cell_does_not_fill_the_memory(cell, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[cell] = 1
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="limit of 30,000,000 cells"):
        read_log(tmp_path / "log.xlsx")


def test_a_workbook_with_no_sheet(tmp_path):
    openpyxl.Workbook().save(tmp_path / "one.xlsx")
    with zipfile.ZipFile(tmp_path / "one.xlsx") as source, zipfile.ZipFile(tmp_path / "none.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb"<sheet .*?/>", b"", source.read(name)))
    with pytest.raises(InputError, match="no sheet"):
        read_log(tmp_path / "none.xlsx")


def test_text_that_was_pasted_into_one_column(tmp_path):
    book = openpyxl.Workbook()
    for line in text().splitlines():
        book.active.append([None, line])
    book.save(tmp_path / "log.xlsx")
    assert_sample(read_log(tmp_path / "log.xlsx"))

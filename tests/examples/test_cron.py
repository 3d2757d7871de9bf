"""The cron recipe's calendar, against Python's zoneinfo."""

import datetime
import functools
import itertools
import os
import zoneinfo

from harness import ExampleTest, main, program, run

ZONES = [
    ("UTC", 2028),
    ("Europe/Berlin", 2025),
    ("America/New_York", 2024),
    ("America/Santiago", 2025),  # changes at midnight, so a day's last hour is repeated
    ("Australia/Lord_Howe", 2025),  # by half an hour
    ("Antarctica/Troll", 2025),  # by two hours
    ("Pacific/Chatham", 2025),  # at 02:45
    ("Pacific/Apia", 2011),  # skipped 30 December
]

ALL = range(60)
# Each with its meaning written out: minutes, hours, and a test of the date.
SCHEDULES = {
    "30 2 * * *": ([30], [2], lambda day: True),
    "0 0 * * *": ([0], [0], lambda day: True),
    "*/20 0-3,23 * * sat,SUN": ([0, 20, 40], [0, 1, 2, 3, 23], lambda day: day.weekday() >= 5),
    "10,50 * * 3,4,9-12 6-7": (
        [10, 50],
        range(24),
        lambda day: day.month in (3, 4, 9, 10, 11, 12) and day.weekday() >= 5,
    ),
    "* 1-2 25-31 Mar,October *": (ALL, [1, 2], lambda day: day.month in (3, 10) and day.day >= 25),
    "15 9-17/4 13 * Friday": ([15], [9, 13, 17], lambda day: day.day == 13 or day.weekday() == 4),
    "5/25 12 */10 * fri-sun": (
        [5, 30, 55],
        [12],
        lambda day: day.day % 10 == 1 and day.weekday() >= 4,
    ),
    "59 23 29-31 feb-dec/2 *": ([59], [23], lambda day: day.month % 2 == 0 and day.day >= 29),
}


def moments_showing(shown, zone):
    """The first and the last, or none."""
    first, second = (shown.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return [first, second] if first <= second else []  # in a gap, the folds change places


def expected_runs(meaning, zone, year):
    minutes, hours, is_the_day = meaning
    days = (datetime.datetime(year, 1, 1) + datetime.timedelta(count) for count in range(366))
    days = [day for day in days if day.year == year and is_the_day(day)]
    runs = set()
    for day, hour, minute in itertools.product(days, hours, minutes):
        shown = day.replace(hour=hour, minute=minute)
        if len(hours) == 24:
            runs.update(moments_showing(shown, zone))
            continue
        while not (moments := moments_showing(shown, zone)):
            shown += datetime.timedelta(minutes=1)
        runs.add(moments[0])
    return [f"{datetime.datetime.fromtimestamp(each, zone):%F %T %z}" for each in sorted(runs)]


@functools.cache
def runs_of(schedule, zone="UTC", year=2025):
    result = run(program("cron"), schedule, str(year), env={**os.environ, "TZ": zone}, check=True)
    return result.stdout.splitlines()


class Cron(ExampleTest):
    def test_a_year_of_each_schedule_in_each_zone(self):
        for (zone, year), (schedule, meaning) in itertools.product(ZONES, SCHEDULES.items()):
            expected = expected_runs(meaning, zoneinfo.ZoneInfo(zone), year)
            self.assertTrue(expected)
            for pair in itertools.zip_longest(runs_of(schedule, zone, year), expected):
                self.assertEqual(*pair, f"{schedule} in {zone}")

    def test_spaces_zeroes_and_letter_case_do_not_matter(self):
        for schedule in " 05\t04  * JAN-mar sunDAY\r\n", "5 4 * 1,2,3 7", "5 4 * 1-3 7/2":
            self.assertEqual(runs_of(schedule), runs_of("5 4 * 1-3 0"))

    def test_a_rare_date_is_found(self):
        self.assertEqual(runs_of("0 0 29 2 */7", year=2032), ["2032-02-29 00:00:00 +0000"])
        self.assertEqual(runs_of("0 0 29 2 *", year=2025), [])

    def test_each_mistake_is_named(self):
        for schedule, cause in {
            "": "five fields",
            "* * * *": "five fields",
            "0 * * * * *": "five fields",
            "@daily": "five fields",
            "60 * * * *": "minutes are",
            "99999999999999999999 * * * *": "minutes are",
            "1,,2 * * * *": "minutes are",
            "1, 2 * * * *": "no space",
            "* 24 * * *": "hours are",
            "* 9- * * *": "hours are",
            "* 22-2 * * *": "upwards",
            "* * 0 * *": "days of the month",
            "* * 1x * *": "days of the month",
            "* * * janu *": "months are",
            "* * * * 8": "days of the week",
            "*/0 * * * *": "a step",
            "*/90 * * * *": "a step",
            "0 0 30,31 feb *": "such a day",
        }.items():
            self.assert_refused("cron", [schedule, "2025"], cause)
        self.assert_refused("cron", ["0", "0", "1", "1", "1"], "in quotes")
        self.assert_refused("cron", ["* * * * *", "soon"], "year")


main("cron")

package input

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// openTimes lists, in UTC, when the hours open and close during the week that begins on a Monday.
func openTimes(monday string) func(string) (string, error) {
	return func(s string) (string, error) {
		hours, err := WeeklyHours(s)
		start, _ := time.Parse(time.DateOnly, monday)
		var spans strings.Builder
		for at, open := start, false; at.Before(start.AddDate(0, 0, 7)); at = at.Add(15 * time.Minute) {
			if hours.Include(at) != open {
				open = !open
				fmt.Fprint(&spans, at.Format("Mon 15:04"), map[bool]string{true: "-", false: " "}[open])
			}
		}
		return strings.TrimSpace(spans.String()), err
	}
}

var inWinter = openTimes("2027-01-11")

func TestHoursAreReadAsPeopleTypeThem(t *testing.T) {
	accepts(t, inWinter, "Mon 07:00-Mon 18:00 Tue 07:00-Tue 18:00 Wed 07:00-Wed 18:00 Thu 07:00-Thu 18:00 Fri 07:00-Fri 18:00",
		"Mon-Fri 08:00-19:00 Europe/Berlin", "mon-fri 8-19 europe/berlin", "MON-FRI 8:00 - 19:00 EUROPE/BERLIN", "Mo-Fr 8.00-19.00 Europe/berlin",
		"Mon–Fri 08:00–19:00 Europe/Berlin", "Monday to Friday, 8am to 7pm (Europe/Berlin)", "weekdays 8 AM - 7 PM Europe/Berlin",
		"Mon - Fri: 08:00-19:00, Europe/Berlin", "Mon,Tues, Wed, Thurs and Fridays\u00a007:00-18:00\tUTC", "Mon-Fri 2am-1pm America/New_York",
		"Mon-Fri 2am-1pm america/new_york", "Mon-Fri 07:00-12:00 UTC; Mon-Fri 12:00-18:00 GMT", "Mon-Wed 7-18 UTC\nThu-Fri 7-18 UTC\n", `["Mon-Thu 7-18 UTC", "Fri 7-18 UTC"]`)
	accepts(t, inWinter, "Sat 00:00-", "weekends UTC", "weekend UTC", "Sat,Sun 00:00-24:00 UTC")
	accepts(t, inWinter, "Mon 00:00-Tue 00:00 Fri 00:00-", "Fri-Mon UTC")
	accepts(t, inWinter, "Wed 00:00-Wed 12:00", "Wed 12am-12pm UTC")
	accepts(t, inWinter, "Wed 03:30-Wed 12:00", "Wed 09:00-17:30 Asia/Kolkata")
	accepts(t, inWinter, "Mon 00:00-", "", "always", "Always", "daily UTC", "every day 0-24 Asia/Tokyo")
}

func TestHoursPastMidnightBelongToTheDayOnWhichTheyBegin(t *testing.T) {
	accepts(t, inWinter, "Fri 22:00-Sat 06:00", "Fri 22:00-06:00 UTC", "Fri 22-6 UTC", "Fri 10pm-6am UTC", "Sat 07:00-15:00 Asia/Tokyo")
	accepts(t, inWinter, "Mon 00:00-Mon 02:00 Sun 22:00-", "Sun 22:00-02:00 UTC")
	accepts(t, inWinter, "Fri 18:00-Sat 00:00", "Fri 18:00-00:00 UTC", "Fri 18:00-24:00 UTC", "Fri 6pm-12am UTC")
}

func TestHoursFollowTheClocksWhenThoseChange(t *testing.T) {
	forward, back := openTimes("2027-03-22"), openTimes("2027-10-25") // each changes at 01:00 UTC on the Sunday
	accepts(t, forward, "Sat 07:00-Sat 18:00 Sun 06:00-Sun 17:00", "Sat-Sun 08:00-19:00 Europe/Berlin")
	accepts(t, back, "Sat 06:00-Sat 17:00 Sun 07:00-Sun 18:00", "Sat-Sun 08:00-19:00 Europe/Berlin")
	accepts(t, forward, "Sat 21:00-Sun 04:00", "Sat 22:00-06:00 Europe/Berlin")
	accepts(t, back, "Sat 20:00-Sun 05:00", "Sat 22:00-06:00 Europe/Berlin")
	// 02:30 never comes on the one night, and comes twice on the other.
	accepts(t, forward, "Sun 01:00-Sun 02:00", "Sun 02:30-04:00 Europe/Berlin")
	accepts(t, back, "Sun 00:30-Sun 01:00 Sun 01:30-Sun 03:00", "Sun 02:30-04:00 Europe/Berlin")
}

func TestUnclearHoursAreRefused(t *testing.T) {
	refuses(t, WeeklyHours, "has no time zone", "Mon-Fri 08:00-19:00", "08:00-19:00", "weekdays", "Mon 8-19 UTC; Tue 8-19")
	refuses(t, WeeklyHours, "name the zone by a city", "Mon-Fri 08:00-19:00 CET", "9-17 PST", "9-17 UTC+2", "9-17 GMT -5", "weekdays EST")
	refuses(t, WeeklyHours, "not a time zone", "9-17 Europe/Berlim")
	refuses(t, WeeklyHours, "write the end as 05:00 or 17:00", "Mon-Fri 9-5 UTC", "9:00-5:00 UTC")
	refuses(t, WeeklyHours, "not clear", "9-25 UTC", "9:60-17:00 UTC", "9-5pm UTC", "13pm-2am UTC", "24:00-06:00 UTC")
	refuses(t, WeeklyHours, "leave the times out", "00:00-00:00 UTC")
	refuses(t, WeeklyHours, "not a day", "Mon-Fry 9-17 UTC", "T 9-17 UTC", "Mon-Wed-Fri 9-17 UTC", "never")
	refuses(t, WeeklyHours, "write it like Mon-Fri", "0 8 * * 1-5", "0800-1900 UTC", "8-12,13-17 UTC")
}

package input

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Windows and our image have no zone database

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

const hoursExample = "Mon-Fri 08:00-19:00 Europe/Berlin"

// Hours are times of the week. With no windows they are all times.
type Hours []Window

// A Window opens on some days, by the clocks of a time zone. One that closes before it opens runs past midnight.
type Window struct {
	days          [7]bool // by time.Weekday
	opens, closes int     // minutes after midnight
	zone          *time.Location
}

// Include reports whether any window is open at that moment.
func (h Hours) Include(t time.Time) bool {
	for _, w := range h {
		local := t.In(w.zone)
		today, minute := local.Weekday(), local.Hour()*60+local.Minute()
		yesterday, overnight := (today+6)%7, w.closes < w.opens
		if w.days[today] && minute >= w.opens && (minute < w.closes || overnight) || w.days[yesterday] && overnight && minute < w.closes {
			return true
		}
	}
	return len(h) == 0
}

var (
	clockPattern  = `(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?`
	windowPattern = regexp.MustCompile(`(?i)^([a-z][a-z, -]*?)?[ ,:]*(?:` + clockPattern + ` ?- ?` + clockPattern + `)?(?:,? \(?(utc|gmt|[a-z_]+/[\w/+-]+)\)?)?$`)
	rangeSigns    = strings.NewReplacer("–", "-", "—", "-", " to ", "-")
	abbreviation  = regexp.MustCompile(` [A-Z]{2,4}T$|(?i)(utc|gmt) ?[+-]\d`)
)

// WeeklyHours reads windows such as "Mon-Fri 08:00-19:00 Europe/Berlin", parted by semicolons or
// newlines, or as a JSON list. A window without days is daily, and one without times lasts all day.
func WeeklyHours(s string) (Hours, error) {
	s, err := clean(s, MaxBytes)
	windows := strings.FieldsFunc(s, func(r rune) bool { return r == ';' || r == '\n' })
	if strings.HasPrefix(s, "[") {
		windows, err = List(s)
	}
	if err != nil || strings.EqualFold(s, "always") {
		return nil, err
	}
	return each(windows, parseWindow)
}

func parseWindow(s string) (w Window, err error) {
	s = strings.Join(strings.Fields(rangeSigns.Replace(s)), " ")
	m := windowPattern.FindStringSubmatch(s)
	switch {
	case (m == nil || m[8] == "") && abbreviation.MatchString(s):
		return w, fmt.Errorf("%s does not say when the clocks change: name the zone by a city, as in %s", quote(s), hoursExample)
	case m == nil:
		return w, fmt.Errorf("%s is not days, times and a time zone: write it like %s", quote(s), hoursExample)
	}
	if w.days, err = parseDays(m[1]); err != nil {
		return w, err
	}
	if m[8] == "" {
		return w, fmt.Errorf("%s has no time zone: add one, such as UTC or Europe/Berlin", quote(s))
	}
	if w.zone, err = parseZone(m[8]); err != nil {
		return w, err
	}
	w.closes = 24 * 60
	if m[2] == "" {
		return w, nil
	}
	var opensOK, closesOK bool
	w.opens, opensOK = minuteOfDay(m[2], m[3], m[4])
	w.closes, closesOK = minuteOfDay(m[5], m[6], m[7])
	switch {
	case !opensOK || !closesOK || w.opens == 24*60 || (m[4] == "") != (m[7] == ""):
		return w, fmt.Errorf("%s has a time that is not clear: write both from 00:00 to 24:00", quote(s))
	case w.opens == w.closes:
		return w, fmt.Errorf("%s ends as it begins: for a whole day, leave the times out", quote(s))
	case w.closes < w.opens && m[4] == "" && len(m[5]) == 1 && w.opens <= 12*60:
		return w, fmt.Errorf("%s could end in the morning or the evening: write the end as %02d:00 or %d:00", quote(s), w.closes/60, w.closes/60+12)
	}
	return w, nil
}

func minuteOfDay(hourText, minuteText, half string) (minute int, ok bool) {
	hour, _ := strconv.Atoi(hourText) // the pattern allows only digits, or nothing
	minute, _ = strconv.Atoi(minuteText)
	ok = minute < 60 && hour*60+minute <= 24*60
	if half != "" {
		ok, hour = ok && hour >= 1 && hour <= 12, hour%12
		if strings.EqualFold(half, "pm") {
			hour += 12
		}
	}
	return hour*60 + minute, ok
}

var namedDays = strings.NewReplacer("daily", "mon-sun", "every day", "mon-sun", "weekdays", "mon-fri", "weekends", "sat-sun", "weekend", "sat-sun", "days", "day", " and ", " ", " - ", "-", ",", " ")

func parseDays(s string) (days [7]bool, err error) {
	if s == "" {
		s = "daily"
	}
	for span := range strings.FieldsSeq(namedDays.Replace(strings.ToLower(s))) {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%s is not a day or a range of days: write Mon, Mon-Fri or Sat,Sun", quote(span))
		}
		for days[first] = true; first != last; days[first] = true {
			first = (first + 1) % 7
		}
	}
	return days, nil
}

// weekday takes two letters or more of an English name, and returns -1 for anything else.
func weekday(s string) time.Weekday {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(s) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), s) {
			return day
		}
	}
	return -1
}

func parseZone(name string) (*time.Location, error) {
	if !strings.Contains(name, "/") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		capitalized := cases.Title(language.English).String(strings.ReplaceAll(name, "_", " "))
		zone, err = time.LoadLocation(strings.ReplaceAll(capitalized, " ", "_"))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a time zone: write one such as UTC, Europe/Berlin or America/New_York", quote(name))
	}
	return zone, nil
}

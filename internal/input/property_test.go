package input

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

// parsers holds every parser, with its result printed so that one test fits all.
var parsers = map[string]func(string) (string, error){
	"Text": printed(Text), "Secret": printed(Secret), "Script": printed(Script), "Commands": printed(Commands),
	"Bool": printed(Bool), "Signal": printed(Signal), "Duration": printed(Duration),
	"Price": printed(Price), "Percent": printed(Percent), "SizeMiB": printed(SizeMiB), "Disk": printed(Disk),
	"List": printed(List), "Regions": printed(Regions), "InstanceTypes": printed(InstanceTypes), "Images": printed(Images),
	"Label": printed(Label), "Labels": printed(Labels), "Tags": printed(Tags), "WeeklyHours": printed(WeeklyHours),
	"Repository": printed(Repository), "Organization": printed(Organization),
	// AppKey itself would open whatever path the fuzzer made up.
	"AppKey": printed(func(s string) (bool, error) {
		s, err := clean(s, MaxBytes)
		if err == nil {
			_, err = parseKey(s)
		}
		return err == nil, err
	}),
	"Choice": func(s string) (string, error) { return Choice(s, "one", "many") },
	"Count":  printed(func(s string) (int, error) { return Count(s, 0, 100) }),
	"IDs":    printed(func(s string) ([]string, error) { return IDs(s, "sg") }),
}

func printed[T any](parse func(string) (T, error)) func(string) (string, error) {
	return func(s string) (string, error) {
		value, err := parse(s)
		return fmt.Sprintf("%#v", value), err
	}
}

func FuzzEveryParserIgnoresWindowsEditorsAndRefusesInOneLine(f *testing.F) {
	for _, seed := range []string{
		"1h 30 min", "$1.50/h", "+10 GiB", "Yes", "sigterm", "us-east-1b", "g5.xlarge\nsg-0123abcd", `["a", "b"]`, "a=b,\nc=",
		`[{"Key":"k","Value":1}]`, `{"\u001b":"\n"}`, "resolve:ssm:/a", "git@github.com:a/b.git", "-----BEGIN PRIVATE KEY-----AA-----END ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		s = s[:min(len(s), MaxBytes/4)]
		for name, parse := range parsers {
			want, wantErr := parse(s)
			got, gotErr := parse(fromWindows(s))
			if got != want || (gotErr == nil) != (wantErr == nil) {
				t.Errorf("%s gave %s, %v, but from Windows %s, %v", name, want, wantErr, got, gotErr)
			}
			if wantErr != nil && (len(wantErr.Error()) > 1000 || strings.ContainsFunc(wantErr.Error(), unicode.IsControl)) {
				t.Errorf("%s: the error is not one short line: %q", name, wantErr)
			}
		}
	})
}

func FuzzDurationAgreesWithGoWhereBothAccept(f *testing.F) {
	f.Add("1h30.5m")
	f.Fuzz(func(t *testing.T, s string) {
		got, err := Duration(s)
		if got < 0 || got > MaxDuration {
			t.Errorf("%v is out of range", got)
		}
		if want, goErr := time.ParseDuration(s); err == nil && goErr == nil && (got-want).Abs() > time.Microsecond {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func FuzzAnAcceptedRepositoryIsSafeInAURLPath(f *testing.F) {
	f.Add("ssh://git:secret@ghe.acme.io:22/Acme/ml.git")
	f.Fuzz(func(t *testing.T, s string) {
		repo, err := Repository(s)
		if err == nil && (strings.ContainsAny(repo.Host+repo.Owner+repo.Name, "/?#%@\\ ") || repo.Owner == "" || repo.Name == "..") {
			t.Errorf("got %+v", repo)
		}
	})
}

func TestEveryParserRefusesAHugeValueBySizeAlone(t *testing.T) {
	for _, parse := range parsers {
		refuses(t, parse, "bytes long: the limit is", strings.Repeat("1", MaxScriptBytes+1))
	}
}

func TestASecretInTheWrongSettingIsNeverRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Za-z0-9]{20}`).Draw(t, "secret")
		s := fmt.Sprintf(rapid.SampledFrom([]string{
			"ghp_%s", "github_pat_%s", `["ghs_%s"`, "-----BEGIN RSA PRIVATE KEY-----%s", "%[1]s%[1]s", "https://me:%s@github.com/acme/ml/pulls",
		}).Draw(t, "form"), secret)
		check := func(name string, err error) {
			if err != nil && strings.Contains(strings.ToLower(err.Error()), strings.ToLower(secret[:10])) {
				t.Fatalf("%s: %v", name, err)
			}
		}
		for name, parse := range parsers {
			_, err := parse(s)
			check(name, err)
		}
		_, err := AppKey(secret)
		check("AppKey", err)
	})
}

func TestADurationReadsBackAsGoOrAPersonWritesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.IntRange(0, int(MaxDuration/time.Second)).Draw(t, "seconds")) * time.Second
		spelled := fmt.Sprintf("%d days, %d Hours %dmin and %d sec", want/day, want%day/time.Hour, want%time.Hour/time.Minute, want%time.Minute/time.Second)
		for _, s := range []string{want.String(), spelled} {
			if got, err := Duration(s); got != want || err != nil {
				t.Fatalf("%q gave %v, %v", s, got, err)
			}
		}
	})
}

func TestEveryFormOfAListGivesTheSameItems(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfDistinct(rapid.StringMatching(`\w([\w ./-]*\w)?`), rapid.ID).Draw(t, "items")
		joint := rapid.StringMatching(` ?(,|\n|\r\n)[ ,\n]*`).Draw(t, "joint")
		for _, s := range []string{strings.Join(want, joint), string(must(json.Marshal(want)))} {
			if got, err := List(s); err != nil || !cmp.Equal(want, got, cmpopts.EquateEmpty()) {
				t.Fatalf("%q gave %q, %v", s, got, err)
			}
		}
	})
}

func TestEveryFormOfTagsGivesTheSameTags(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		object := rapid.MapOfN(rapid.StringMatching(`k[\w:/]{0,20}`), rapid.StringMatching(`([\w="é][\w ="é]{0,20}\w)?`), 0, MaxTags).Draw(t, "tags")
		want, lines := []Tag{}, ""
		for key, value := range object {
			want, lines = append(want, Tag{key, value}), lines+key+"="+value+"\n"
		}
		byKey := cmpopts.SortSlices(func(a, b Tag) bool { return a.Key < b.Key })
		for _, s := range []string{lines, strings.ReplaceAll(lines, "\n", ","), string(must(json.Marshal(object))), string(must(json.Marshal(want)))} {
			if got, err := Tags(s); err != nil || !cmp.Equal(want, got, byKey, cmpopts.EquateEmpty()) {
				t.Fatalf("%q gave %q, %v", s, got, err)
			}
		}
	})
}

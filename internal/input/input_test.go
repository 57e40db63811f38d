package input

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// accepts checks that every spelling gives want, as it is and as it comes out
// of a Windows editor.
func accepts[T any](t *testing.T, parse func(string) (T, error), want T, spellings ...string) {
	t.Helper()
	for _, s := range spellings {
		for _, s := range []string{s, fromWindows(s)} {
			got, err := parse(s)
			if err != nil {
				t.Errorf("%q: %v", s, err)
			} else if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%q (-want +got):\n%s", s, diff)
			}
		}
	}
}

func fromWindows(s string) string {
	return byteOrderMark + " " + strings.ReplaceAll(s, "\n", "\r\n") + "\t\r\n"
}

// refuses checks that every spelling gives an error with advice in it.
func refuses[T any](t *testing.T, parse func(string) (T, error), advice string, spellings ...string) {
	t.Helper()
	for _, s := range spellings {
		if got, err := parse(s); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%.80q gave %v, %v; want an error with %q", s, got, err, advice)
		}
	}
}

func numbered(format string, n int) string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}

func TestTextIsOnePlainLine(t *testing.T) {
	accepts(t, Text, "GPU runners", "GPU runners", "\nGPU runners\u00a0")
	refuses(t, Text, "several lines", "a\nb")
	refuses(t, Text, "U+001B", "a\x1b[2Jb")
	refuses(t, Text, "UTF-8", "\xff\xfea\x00", "a\x00")
	accepts(t, Secret, "ghp_abc", "ghp_abc\n")
	refuses(t, Secret, "token alone", "Bearer ghp_abc", "ghp\u200b_abc")
}

func TestScriptKeepsItsLines(t *testing.T) {
	accepts(t, Script, "#!/bin/sh\n\n  echo '$x'", "#!/bin/sh\n\n  echo '$x'\n")
	refuses(t, Script, "the limit is 1048576", strings.Repeat("x", MaxScriptBytes+1))
}

func TestDurationsNeedAUnitAndAnEnd(t *testing.T) {
	accepts(t, Duration, 90*time.Minute, "90m", "1h30m", "1.5h", "1h 30m", "90min", "90 minutes", "1 Hour and 30 Minutes", "1h, 30m", "1h30m0s")
	accepts(t, Duration, 48*time.Hour, "2d", "48H", "2 days")
	accepts(t, Duration, 250*time.Millisecond, "250ms", ".25s")
	accepts(t, Duration, 0, "0", "0s")
	accepts(t, Duration, MaxDuration, "35d", "5w")
	refuses(t, Duration, "600s for seconds or 600m for minutes", "600")
	refuses(t, Duration, "such as 7d", "never", "-1")
	refuses(t, Duration, "negative", "-5m")
	refuses(t, Duration, "35 days", "35d1s", strings.Repeat("9", 400)+"h")
	refuses(t, Duration, "like 90s", "", "1h30", "1:30:00", "2 months", "h", "1,5h")
}

func TestChoicesIgnoreLetterCase(t *testing.T) {
	accepts(t, Bool, true, "true", "TRUE", "Yes", "on", "1")
	accepts(t, Bool, false, "false", "False", "no", "OFF", "0")
	refuses(t, Bool, "neither true nor false", "ture", "")

	market := func(s string) (string, error) { return Choice(s, "on-demand", "spot") }
	accepts(t, market, "on-demand", "On-Demand", "on_demand", "OnDemand", "on demand")
	refuses(t, market, "choose from on-demand, spot", "reserved", "")

	accepts(t, Signal, "SIGTERM", "TERM", "sigterm", "15", "-TERM")
	accepts(t, Signal, "SIGUSR1", "usr1")
	refuses(t, Signal, "no program can catch", "KILL", "9", "sigstop")
	refuses(t, Signal, "choose from TERM", "10", "SEGV")
}

func TestNumbersStayInTheirBounds(t *testing.T) {
	count := func(s string) (int, error) { return Count(s, 1, 100) }
	accepts(t, count, 8, "8", "08", "+8")
	refuses(t, count, "from 1 to 100", "0", "101", "1.5", "eight", "99999999999999999999")
	accepts(t, Price, 1.5, "1.5", "$1.50", "1.5/h", "$1.50 per hour", "1.50 USD")
	refuses(t, Price, "like 1.50", "-1", "NaN", "1,50", "10001", "€1")
	accepts(t, Percent, 2.5, "2.5", "2.5%", "2.5 %")
	refuses(t, Percent, "from 0 to 100", "101", "-1")
}

func TestABareSizeIsInGiB(t *testing.T) {
	accepts(t, SizeMiB, 16384, "16", "16G", "16 GiB", "16384mb")
	accepts(t, SizeMiB, 512, "0.5", "512M")
	refuses(t, SizeMiB, "leave out the +", "+4")
	accepts(t, Disk, DiskSize{GiB: 100}, "100", "100GB", "100 GiB", "100Gi", "99.5g")
	accepts(t, Disk, DiskSize{GiB: 2048}, "2TB")
	accepts(t, Disk, DiskSize{GiB: 10, Relative: true}, "+10", "+ 10 GB")
	accepts(t, Disk, DiskSize{Relative: true}, "0", "+0")
	refuses(t, Disk, "like 100GB", "-10", "big", "10%")
	refuses(t, Disk, "65536 GiB", "65537", "107374182400")
}

func TestListsDropEmptyAndRepeatedItems(t *testing.T) {
	accepts(t, List, []string{"b", "a c"}, "b,a c", " b ,\n a c,", "b\n\na c\nb", `["b", "", null, " a c"]`)
	accepts(t, List, nil, "", ",,", "[]")
	refuses(t, List, `write ["a", "b"]`, `["a",`, "[a, b]", "[1]")
	refuses(t, List, "1000 items", numbered("%d,", MaxItems+1))
}

func TestAWSNamesAreCheckedByShape(t *testing.T) {
	accepts(t, Regions, []string{"us-east-2", "us-gov-west-1", "eusc-de-east-1"}, "US-EAST-2, us-gov-west-1 eusc-de-east-1,us-east-2")
	accepts(t, Regions, []string{"all"}, "ALL", "us-east-1,all")
	refuses(t, Regions, "like us-east-1", "us-east")
	refuses(t, Regions, "write us-east-1,", "us-east-1b", "us-east-1-bos-1a", "all,us-east-1b")
	refuses(t, Regions, "like us-east-2", "Ohio")

	accepts(t, InstanceTypes, []string{"g5.xlarge", "p6-b200.48xlarge", "m7i.metal-24xl"}, "G5.xlarge\np6-b200.48xlarge m7i.metal-24xl")
	refuses(t, InstanceTypes, "like g5.xlarge", "g5", "g5-xlarge", "g5.*")

	subnets := func(s string) ([]string, error) { return IDs(s, "subnet") }
	accepts(t, subnets, []string{"subnet-0123abcd", "subnet-0123456789abcdef0"}, `["Subnet-0123ABCD", "subnet-0123456789abcdef0"]`)
	refuses(t, subnets, "write subnet- and", "sg-0123abcd", "subnet-0123abc", "subnet-*")
}

func TestAnImageIsIDsAParameterOrAName(t *testing.T) {
	accepts(t, Images, []Image{{ID: "ami-0123abcd"}, {ID: "ami-0123456789abcdef0"}}, "AMI-0123abcd, ami-0123456789abcdef0", "ami-0123abcd ami-0123456789abcdef0")
	accepts(t, Images, []Image{{Parameter: "/my/Image"}}, "/my/Image", "resolve:ssm:/my/Image", "ssm:/my/Image", "{{resolve:ssm:/my/Image}}")
	for _, name := range []string{"Deep Learning Base OSS (Ubuntu 22.04) *", "ubuntu/images/*", "ami-gpu-*"} {
		accepts(t, Images, []Image{{Pattern: name}}, name)
	}
	accepts(t, Images, nil, "")
	refuses(t, Images, "8 or 17", "ami-0123", "ami-xxxxxxxx")
	refuses(t, Images, "only image ids", "ami-0123abcd, /my/image")
	refuses(t, Images, "not an SSM parameter", "resolve:ssm:", "/my image")
	refuses(t, Images, "not an image", "nvidia/cuda:12.4")
}

func TestLabelsCannotActAsWildcardsOrLists(t *testing.T) {
	accepts(t, Label, "GPU-feature/x_1.2", "GPU-feature/x_1.2")
	refuses(t, Label, "use only", "gpu*", "a,b", "a b", "")
	refuses(t, Label, "the limit is 255", strings.Repeat("x", MaxLabelLength+1))
	accepts(t, Labels, []string{"GPU", "a10g"}, "GPU, gpu,\na10g")
	refuses(t, Labels, "use only", "gpu, big one")
	refuses(t, Labels, "the limit is 90", numbered("l%d,", MaxLabels+1))
}

func TestTagsComeInEveryCommonForm(t *testing.T) {
	accepts(t, Tags, []Tag{{"Name", "my box"}, {"empty", ""}, {"n", "12"}, {"query", "a=b"}},
		"Name=my box,empty=,n=12,query=a=b",
		"query = a=b\n\nn=12, n=12\nempty=\nName=my box,",
		"Key=Name,Value=my box\nKey=empty,Value=\nKey=n,Value=12\nKey=query,Value=a=b",
		`{"Name": "my box", "empty": null, "n": 12, "query": "a=b"}`,
		`[{"Key": "Name", "Value": "my box"}, {"Key": "empty"}, {"key": "n", "value": 12}, {"Key": "query", "Value": "a=b"}]`)
	accepts(t, Tags, []Tag{{"note", "a, b"}, {"team", "ml"}}, `["team=ml", "note=a, b"]`)
	refuses(t, Tags, "write key=value", `["a"]`)
	accepts(t, Tags, nil, "", "[]", "{}")
	refuses(t, Tags, "broken at byte", `[{"Key": "a", "Value": "b"},]`, `{"a": "b"} x`, `{a: b}`)
	refuses(t, Tags, "shape of tags", `[1]`, `[{"team": "ml"}]`, `{"a": {"b": "c"}}`)
	refuses(t, Tags, "reserved", "aws:x=1", "Runnerctl:deadline=2100-01-01T00:00:00Z")
	refuses(t, Tags, "value with a comma", "note=a, b")
	refuses(t, Tags, "no key", "=a")
	refuses(t, Tags, "two different values", "a=1,a=2")
	refuses(t, Tags, "several lines", `{"a": "b\nc"}`)
	refuses(t, Tags, "limit is 28", numbered("k%d=v,", MaxTags+1))
	refuses(t, Tags, "limit is 128", strings.Repeat("é", 129)+"=v")
	refuses(t, Tags, "limit is 256", "k="+strings.Repeat("é", 257))
	longest := Tag{strings.Repeat("é", 128), strings.Repeat("é", 256)}
	accepts(t, Tags, []Tag{longest}, longest.Key+"="+longest.Value)
}

func TestARepositoryIsANameAnAddressOrARemote(t *testing.T) {
	accepts(t, Repository, Repo{Owner: "acme", Name: "ml.js"}, "Acme/ML.js", "acme/ml.js.git", "acme/ml.js/")
	accepts(t, Repository, Repo{"github.com", "acme", "ml"},
		"https://github.com/acme/ml", "https://www.GitHub.com/Acme/ML.git/", "github.com/acme/ml",
		"git@github.com:acme/ml.git", "git@github.com:/acme/ml.git", "ssh://git@ssh.github.com:443/acme/ml.git", "git://github.com/acme/ml",
		"https://x-access-token:p@ss/word@github.com/acme/ml")
	accepts(t, Repository, Repo{"ghe.acme.io:8443", "acme", "ml"}, "https://ghe.acme.io:8443/acme/ml", "ghe.acme.io:8443/acme/ml")
	refuses(t, Repository, "write OWNER/NAME", "ml", "acme/ml/issues", "acme/..", "/srv/ml", "../ml", "https://github.com/acme", "file:///acme/ml", "")

	accepts(t, Organization, Repo{Owner: "acme"}, "Acme", "@acme", "acme/")
	accepts(t, Organization, Repo{Host: "github.com", Owner: "acme"}, "https://github.com/acme/", "https://github.com/orgs/acme", "github.com/acme")
	refuses(t, Organization, "name alone", "acme/ml", "https://github.com", "")
}

func TestCommandsAreOneToALine(t *testing.T) {
	accepts(t, Commands, []string{"work a,b", "work a,b"}, "work a,b\n\n# again\n  work \\\na,b\n")
	refuses(t, Commands, "the limit is 1000", strings.Repeat("true\n", MaxItems+1))
}

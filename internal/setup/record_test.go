package setup

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
)

func TestARecordOfFormat1OpensWhole(t *testing.T) {
	stored := lo.Must(os.ReadFile("testdata/settings-format1.json"))
	var (
		r         record
		want, got any
	)
	check(t, json.Unmarshal(stored, &r))
	check(t, json.Unmarshal(stored, &want))
	check(t, json.Unmarshal(lo.Must(json.Marshal(r)), &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

package doctor

import (
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
)

func TestTypesAreNamedInTheOrderInWhichTheyAreTried(t *testing.T) {
	types := strings.Fields("g6 g5 p5 g4dn g6e p4d g5g p5e p3 g6f")
	var placements []cloud.Placement
	for _, name := range slices.Concat(types, types) {
		placements = append(placements, cloud.Placement{Offer: cloud.Offer{Type: name}})
	}
	if got := distinct(placements, func(p cloud.Placement) string { return p.Type }); !slices.Equal(got, types) {
		t.Errorf("got %v", got)
	}
}

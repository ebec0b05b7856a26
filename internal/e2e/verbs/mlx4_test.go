package verbs

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// notOnMLX4 holds the cases that need what a ConnectX or its provider lacks.
var notOnMLX4 = []string{
	"wr_set_sge_list", "wr_set_inline_data", "atomic_write", // ibv_wr_*
	"on_demand_region_follows_the_mapping", "implicit_region_covers_all_memory",
	"sizes_that_real_programs_ask_for", // 128 reads in flight
	"resizing_an_srq_keeps_its_receives",
	"queue_limits_are_named",        // the provider refuses them itself
	"transitions_check_their_masks", // the provider takes a send in any state
}

func TestCasesOnMLX4(t *testing.T) {
	said := maps.Clone(said)
	delete(said, "end_poll_after_empty_next_poll") // a fault of the rxe provider's
	program := compileCases(t)
	all := strings.Fields(harness.Machine(t).Run(program).Stdout)
	harness.Start(t, "--adapter", "mlx4").Node("node1").Run(program, "checksums_are_offloaded").Want("^passed$")
	for layer, leftOut := range map[string]func(string) bool{
		"ib": func(name string) bool { return slices.Contains(notOnMLX4, name) },
		"roce": func(name string) bool {
			return !strings.HasPrefix(name, "ud_") && name != "multicast_gives_each_member_one_copy"
		},
	} {
		t.Run(layer, func(t *testing.T) {
			runNamedCases(t, program, slices.DeleteFunc(slices.Clone(all), leftOut), said, func(t *testing.T) (*harness.Fabric, harness.Shell) {
				return onNode1(twoAdapters(t, "--adapter", "mlx4", "--link-layer", layer))
			})
		})
	}
}

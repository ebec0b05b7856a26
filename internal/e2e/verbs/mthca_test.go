package verbs

import (
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

func TestMTHCARingsAndMulticastTable(t *testing.T) {
	roles := []string{
		"rings_of_every_shape_go_round", "request_size_is_limited", "long_lists_pass_the_counters_wrap",
		"sending_goes_on_after_a_refusal", "multicast_table_holds_exactly_its_limit",
	}
	runNamedCases(t, compileCases(t), roles, said, func(t *testing.T) (*harness.Fabric, harness.Shell) {
		return onNode1(twoAdapters(t, "--adapter", "mthca"))
	})
}

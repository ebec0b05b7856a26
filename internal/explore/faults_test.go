package explore

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/fault"
)

func TestADatagramNeverGetsTheErrorsOfAConnection(t *testing.T) {
	connected := []fault.Use{{Kind: fault.ReliableRequest, Where: app, What: "send", Count: 1}}
	both := append(connected, fault.Use{Kind: fault.UnreliableRequest, Where: app, What: "send", Count: 1})
	for _, f := range faultsFor(both) {
		if fault.Check(f.Rule) != nil || strings.Contains(f.Rule, "retry_exc_err") != strings.Contains(f.Rule, "transport=reliable") {
			t.Error(f.Rule)
		}
	}
	rule := faultsFor(connected)[0].Rule
	if strings.Contains(rule, "transport") {
		t.Errorf("%s has a key that it does not need", rule)
	}
}

// Package whytest checks a why.Log for tests.
package whytest

import (
	"strings"
	"testing"

	"github.com/softib/softib/internal/why"
)

// WantNoBug fails the test if a panic has been contained, which a fuzzer would otherwise never see.
func WantNoBug(t testing.TB, entries []why.Entry) {
	t.Helper()
	for _, e := range entries {
		if strings.Contains(e.Text, "please report this") {
			t.Errorf("a panic was contained: %s", e.Text)
		}
	}
}

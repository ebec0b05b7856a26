package fault_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/verbs"
)

func TestDropsThatRetriesMakeGoodAreRecordedOnceASecond(t *testing.T) {
	play(t, verbs.RC, func(s *scene) {
		s.Fault("drop,count=3")
		s.a.ok(s.a.qp.PostSend(s.a.request(verbs.OpWrite, 8)))
		s.a.ok(s.a.next().Err)
		lines := slices.DeleteFunc(s.Why(), func(line string) bool { return !strings.Contains(line, "drop,count=3 dropped a packet between node1") })
		if len(lines) != 1 || strings.HasSuffix(lines[0], "times)") {
			s.Errorf("recorded %q, want one line", s.Why())
		}
	})
}

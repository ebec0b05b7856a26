package capture

import (
	"strings"
	"testing"
)

// FuzzFilter reads any filter. Its terms must all hold, so their order cannot matter.
func FuzzFilter(f *testing.F) {
	for _, text := range []string{"node=a|b,qp!=0x11", "opcode=rc_write_first|ack, class!=sm|7", "port=b,dropped=no"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		count := func(filter string) int {
			r := newRig(t)
			return len(r.capture(filter, 0, func() { r.a.Send(write(2, 0, 3)) }))
		}
		first, rest, several := strings.Cut(text, ",")
		if _, err := ParseFilter(text, newRig(t).find); err == nil && several && count(text) != count(rest+","+first) {
			t.Errorf("%q passes other packets with its first term last", text)
		}
	})
}

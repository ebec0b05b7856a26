package verbs_test

import (
	"syscall"
	"testing"

	"github.com/softib/softib/internal/direct/directtest"
	"github.com/softib/softib/verbs"
)

func TestQIBCarriesDataWithinItsLimits(t *testing.T) {
	directtest.Both(t, verbs.FabricConfig{Adapter: "qib"}, func(t *testing.T, f *fabric) {
		a, b := newPair(t, f, verbs.QPConfig{})
		b.receive(1, 0, page)
		a.do(verbs.SendRequest{Op: verbs.OpSend, SGEs: a.sges(0, page)})
		b.succeed()
		sameBytes(t, "the message", b.buf[:page], a.buf[:page])

		equal(t, "reads in flight", a.device.Info().MaxReads, 16)
		wantError(t, errorOf(a.pd.CreateQP(verbs.QPConfig{SendCQ: a.cq, Inline: 1})), syscall.EINVAL, "max_inline_data is 1")
		wantError(t, errorOf(a.pd.AllocMW(1)), syscall.EOPNOTSUPP, "memory windows")
	})
}

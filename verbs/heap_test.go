package verbs_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/quota/quotatest"
	"github.com/softib/softib/verbs"
)

// A daemon's adapters are these same ones, so this stands for C programs too.
func TestAFullHeapRefusesEachKindOfObject(t *testing.T) {
	f := check(verbs.NewFabric(verbs.FabricConfig{}))
	defer f.Close()
	a, b := connectedPeers(f)
	target := make([]byte, 5)
	mr, address := check(b.pd.Register(target, verbs.LocalWrite|verbs.RemoteWrite)), check(check(b.pd.CreateQP(verbs.QPConfig{SendCQ: b.cq})).Bind(0)).Address(1)
	makeAll := func() map[string]error {
		return map[string]error{
			"PD":  errorOf(a.device.AllocPD()),
			"CQ":  errorOf(a.device.CreateCQ(1)),
			"QP":  errorOf(a.pd.CreateQP(verbs.QPConfig{SendCQ: a.cq})),
			"SRQ": errorOf(a.pd.CreateSRQ(verbs.SRQConfig{Depth: 1})),
			"MR":  errorOf(a.pd.Register(target, verbs.LocalWrite)),
			"MW":  errorOf(a.pd.AllocMW(1)),
			"AH":  errorOf(a.pd.CreateAH(address)),
		}
	}
	free := quotatest.FillHeap(t)
	for kind, err := range makeAll() {
		if !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), "has used its 16 MiB for objects") {
			t.Errorf("a new %s gave %v", kind, err)
		}
	}
	if err := a.do(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("hello"), Remote: mr.Remote(0)}); err != nil || string(target) != "hello" {
		t.Errorf("meanwhile a WRITE gave %v and %q", err, target)
	}
	free()
	for kind, err := range makeAll() {
		if err != nil {
			t.Errorf("with room again, a new %s gave %v", kind, err)
		}
	}
}

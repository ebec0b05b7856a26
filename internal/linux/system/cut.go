package system

import (
	"os"
	"path/filepath"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// cutDir lies beside the nodes' trees, and has a file named for the address of each port whose link was lost.
// The shim looks there before a TCP connection, which it can do without connecting to the daemon.
const cutDir = "cut"

func (s *System) noteLink(p *fabric.Port, e fabric.Event) {
	if e != fabric.LinkDown && e != fabric.LinkUp {
		return
	}
	for _, address := range p.Addresses() {
		marker := filepath.Join(s.dir, cutDir, address.String())
		if e == fabric.LinkUp {
			_ = os.Remove(marker) // a link that was never lost has none
			continue
		}
		err := os.MkdirAll(filepath.Dir(marker), 0o755)
		if err == nil {
			err = os.WriteFile(marker, nil, 0o644)
		}
		if err != nil {
			p.Node.Fabric.Why.Record(nil, why.Warning, 0, "TCP still reaches "+address.String()+": "+err.Error())
		}
	}
}

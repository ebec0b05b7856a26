package fabric

import "testing"

// Linux 6.12 gave its ib0 this address, on a port with this GUID.
func TestAnIPoIBLinkLocalAddressIsNotTheGID(t *testing.T) {
	p := Port{GUID: 0x0002c90300000011, Layer: InfiniBand}
	if got := p.LinkLocal().String(); got != "fe80::202:c903:0:11" {
		t.Errorf("the address is %s", got)
	}
}

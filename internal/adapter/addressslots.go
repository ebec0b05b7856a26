package adapter

import "github.com/softib/softib/internal/work"

// AddressSlots serves a send queue whose datagrams carry whole addresses, as
// hardware's do: it lends each a handle that no program sees or counts. Two are
// enough, since a requester fetches only one request past the train that it builds.
type AddressSlots struct{ latest, before *AH }

// Hold returns a handle for an address, which lasts until two other addresses have been held.
func (s *AddressSlots) Hold(pd *PD, addr Address) (work.AHNumber, error) {
	a := pd.Context.Adapter
	p, err := a.resolve(addr)
	if err != nil {
		return 0, err
	}
	if s.latest == nil || s.latest.path != p {
		if s.latest, s.before = s.before, s.latest; s.latest == nil {
			s.latest = &AH{pd: pd}
			a.numberAH(s.latest)
		}
		s.latest.path = p
	}
	return s.latest.Number, nil
}

// Close frees the handles.
func (s *AddressSlots) Close() {
	for _, ah := range [...]*AH{s.latest, s.before} {
		if ah != nil {
			delete(ah.pd.Context.Adapter.ahs, ah.Number)
		}
	}
	*s = AddressSlots{}
}

package mad

import "github.com/softib/softib/internal/wire"

// ServiceRecordLen is the size of a ServiceRecord.
const ServiceRecordLen = 176

// IndefiniteLease is the lease of a service that stays until it is deleted.
const IndefiniteLease = 0xffffffff

// A ServiceRecord advertises a service on a port.
type ServiceRecord struct {
	ID    uint64
	GID   wire.GID
	PKey  wire.PKey
	Lease uint32 // seconds
	Key   [16]byte
	Name  [64]byte
	Data  [64]byte // 16 bytes each of 8-, 16-, 32- and 64-bit numbers
}

// The components of a ServiceRecord, less those of its data.
const (
	ServiceID ComponentMask = 1 << iota
	ServiceGID
	ServicePKey
	_
	ServiceLease
	ServiceKey
	ServiceName
)

func (r *ServiceRecord) walk(c *codec) {
	number(c, &r.ID, 64)
	c.array(r.GID[:])
	number(c, &r.PKey, 16)
	c.next(16)
	number(c, &r.Lease, 32)
	c.array(r.Key[:])
	c.array(r.Name[:])
	c.array(r.Data[:])
}

// Encode writes the record into the first ServiceRecordLen bytes of b, less its reserved bits.
func (r *ServiceRecord) Encode(b []byte) { r.walk(&codec{bytes: b, writing: true}) }

// DecodeServiceRecord reads the first ServiceRecordLen bytes of b.
func DecodeServiceRecord(b []byte) (r ServiceRecord) {
	r.walk(&codec{bytes: b})
	return r
}

package abi

// The requests of /dev/infiniband/umadN.
const (
	UMADRegisterAgent   = 0xc01c1b01
	UMADUnregisterAgent = 0x40041b02
	UMADEnablePKey      = 0x1b03
	UMADRegisterAgent2  = 0xc0281b04
)

// UMADUserRMPP is the registration flag of a program that does RMPP itself.
const UMADUserRMPP = 1

// UMADOldHeaderLen is the size of struct ib_user_mad_hdr_old, which ends before PKeyIndex.
const UMADOldHeaderLen = 56

// UMADHeader is struct ib_user_mad_hdr. Its arrays hold big-endian numbers.
type UMADHeader struct {
	ID           uint32
	Status       uint32
	TimeoutMS    uint32
	Retries      uint32
	Length       uint32
	QPN          [4]uint8
	QKey         [4]uint8
	LID          [2]uint8
	SL           uint8
	PathBits     uint8
	GRHPresent   uint8
	GIDIndex     uint8
	HopLimit     uint8
	TrafficClass uint8
	GID          [16]uint8
	FlowLabel    [4]uint8
	PKeyIndex    uint16
	_            [6]uint8
}

// UMADRegistration is struct ib_user_mad_reg_req.
type UMADRegistration struct {
	ID               uint32
	MethodMask       [16]uint8 // two longs, aligned to four bytes
	QPN              uint8
	MgmtClass        uint8
	MgmtClassVersion uint8
	OUI              [3]uint8
	RMPPVersion      uint8
}

// UMADRegistration2 is struct ib_user_mad_reg_req2.
type UMADRegistration2 struct {
	ID               uint32
	QPN              uint32
	MgmtClass        uint8
	MgmtClassVersion uint8
	_                uint16
	Flags            uint32
	MethodMask       [2]uint64
	OUI              uint32
	RMPPVersion      uint8
	_                [3]uint8
}

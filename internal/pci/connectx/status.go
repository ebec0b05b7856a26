package connectx

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/softib/softib/internal/why"
)

// status is the result of a command.
type status uint8

// The statuses, from the driver's cmd.c.
const (
	statusOK               status = 0x00
	statusInternalError    status = 0x01
	statusBadOp            status = 0x02
	statusBadParam         status = 0x03
	statusBadSystemState   status = 0x04
	statusBadResource      status = 0x05
	statusResourceBusy     status = 0x06
	statusExceedsLimit     status = 0x08
	statusBadResourceState status = 0x09
	statusBadIndex         status = 0x0a
	statusICMError         status = 0x0c
	statusBadQPState       status = 0x10
	statusBadSegment       status = 0x20
	statusRegionBound      status = 0x21
	statusBadPacket        status = 0x30
)

var statusNames = map[status]string{
	statusOK: "OK", statusInternalError: "INTERNAL_ERR", statusBadOp: "BAD_OP", statusBadParam: "BAD_PARAM",
	statusBadSystemState: "BAD_SYS_STATE", statusBadResource: "BAD_RESOURCE", statusResourceBusy: "RESOURCE_BUSY",
	statusExceedsLimit: "EXCEED_LIM", statusBadResourceState: "BAD_RES_STATE", statusBadIndex: "BAD_INDEX",
	statusICMError: "ICM_ERROR", statusBadQPState: "BAD_QP_STATE", statusBadSegment: "BAD_SEG_PARAM",
	statusRegionBound: "REG_BOUND", statusBadPacket: "BAD_PKT",
}

func (s status) String() string { return fmt.Sprintf("%#x (%s)", uint8(s), statusNames[s]) }

// refusal is an error that chooses its command's status.
type refusal struct {
	status status
	cause  string
}

func (r *refusal) Error() string { return r.cause }

func refuse(s status, format string, args ...any) error {
	return &refusal{s, fmt.Sprintf(format, args...)}
}

// statusOfErrno is the inverse of mlx4_status_to_errno, so that the guest's caller gets the adapter's errno.
var statusOfErrno = map[syscall.Errno]status{
	syscall.EINVAL: statusBadParam, syscall.ENOMEM: statusExceedsLimit, syscall.ENOSPC: statusExceedsLimit,
	syscall.EBUSY: statusResourceBusy, syscall.EPERM: statusBadOp, syscall.EOPNOTSUPP: statusBadOp,
	syscall.ENXIO: statusBadSystemState, syscall.EBADF: statusBadResource, syscall.EFAULT: statusBadSegment,
	syscall.EAGAIN: statusICMError,
}

func statusOf(err error) status {
	if err == nil {
		return statusOK
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	if s, ok := statusOfErrno[why.Errno(err)]; ok {
		return s
	}
	return statusInternalError
}

package control

import (
	"encoding/json"
	"os"

	"golang.org/x/sys/unix"
)

// Capture says which packets to write, and how much of each.
type Capture struct {
	Filter  string `json:"filter,omitempty"`
	SnapLen int    `json:"snaplen,omitempty"` // 0 is whole packets
	// Keep makes the capture end with the fabric, not with the connection.
	Keep bool `json:"keep,omitempty"`
}

// Captured tells how a capture went.
type Captured struct {
	Packets uint64 `json:"packets"`
	Lost    uint64 `json:"lost"`
	Error   string `json:"error,omitempty"`
}

// StartCapture has the daemon write packets to a file, which the caller may then close.
// The channel gets the report when the capture ends, and is closed with the connection.
func (c *Client) StartCapture(to *os.File, capture Capture) (<-chan Captured, error) {
	return c.captured, c.callWithFile(Request{Op: OpCapture, Capture: &capture}, int(to.Fd()), nil)
}

// callWithFile makes a request that has a descriptor attached.
func (c *Client) callWithFile(request Request, fd int, result any) error {
	line, err := json.Marshal(request)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	// If the daemon has gone, receive finds out how.
	if n, _, err := c.conn.WriteMsgUnix(line, unix.UnixRights(fd), nil); err == nil && n < len(line) {
		_, _ = c.conn.Write(line[n:])
	}
	return c.await(result)
}

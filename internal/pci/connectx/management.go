package connectx

import (
	"errors"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/provider/mlx4"
	"github.com/softib/softib/internal/wire"
)

// sendManagement takes a packet that the driver has posted on QP0 or QP1.
func (d *Device) sendManagement(fabric.PortNum, wire.QPN, *mlx4.RawPacket) error {
	return errors.New("the card's ports carry no management packets")
}

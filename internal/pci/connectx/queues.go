package connectx

var queueCommands = commandTable{}

// queues has the guest's keys, CQs, SRQs and queue pairs.
type queues struct{}

// openQueues comes at the end of INIT_HCA.
func (d *Device) openQueues() {}

// closeQueues comes just before the context is closed, or just after the adapter's removal has closed it.
func (d *Device) closeQueues() {}

// writeUAR takes a write that lies within one page of BAR 2. Pages from uarPages on are BlueFlame's.
func (d *Device) writeUAR(page, offset int, data []byte) {}

package connectx

// This file has the commands that start and stop the card, and that describe it.

const (
	cmdQueryDevCap  opcode = 0x003
	cmdQueryFW      opcode = 0x004
	cmdQueryAdapter opcode = 0x006
	cmdInitHCA      opcode = 0x007
	cmdCloseHCA     opcode = 0x008
	cmdQueryHCA     opcode = 0x00b
	cmdDiagRprt     opcode = 0x030
	cmdNop          opcode = 0x031
	cmdModStatCfg   opcode = 0x034
	cmdRunFW        opcode = 0xff6
	cmdUnmapFA      opcode = 0xffe
	cmdMapFA        opcode = 0xfff
)

var firmwareCommands = commandTable{
	cmdQueryFW:      {"QUERY_FW", poweredOn, 0, (*Device).queryFW},
	cmdMapFA:        {"MAP_FA", poweredOn, mailboxSize, (*Device).mapFA},
	cmdUnmapFA:      {"UNMAP_FA", poweredOn, 0, (*Device).unmapFA},
	cmdRunFW:        {"RUN_FW", poweredOn, 0, (*Device).runFW},
	cmdModStatCfg:   {"MOD_STAT_CFG", firmwareRunning, 0, (*Device).modStatCfg},
	cmdQueryDevCap:  {"QUERY_DEV_CAP", firmwareRunning, 0, (*Device).queryDevCap},
	cmdQueryAdapter: {"QUERY_ADAPTER", firmwareRunning, 0, (*Device).queryAdapter},
	cmdInitHCA:      {"INIT_HCA", firmwareRunning, profileSize, (*Device).initHCA},
	cmdQueryHCA:     {"QUERY_HCA", hcaOpen, 0, (*Device).queryHCA},
	cmdCloseHCA:     {"CLOSE_HCA", hcaOpen, 0, func(d *Device, _ *call) error { d.closeHCA(); return nil }},
	cmdDiagRprt:     {"DIAG_RPRT", hcaOpen, 0, (*Device).diagReport},
	cmdNop:          {"NOP", poweredOn, 0, func(*Device, *call) error { return nil }},
}

const (
	// firmwareAreaPages is the memory that the firmware asks for. It never uses it.
	firmwareAreaPages = 1
	commandRevision   = 3
	logMaxCommands    = 4
	boardID           = "softib"
)

// queryFW is read by mlx4_QUERY_FW.
func (d *Device) queryFW(c *call) error {
	out, version := c.outbox(0x100), d.adapter.Model.Firmware
	be.PutUint16(out[0x00:], firmwareAreaPages)
	be.PutUint16(out[0x02:], version.Major)
	be.PutUint16(out[0x04:], version.Patch)
	be.PutUint16(out[0x06:], version.Minor)
	be.PutUint16(out[0x0a:], commandRevision)
	out[0x0f] = logMaxCommands
	be.PutUint64(out[0x20:], clearIntOffset) // both in BAR 0
	be.PutUint64(out[0x30:], errorBufferOffset)
	be.PutUint32(out[0x38:], errorBufferWords)
	return nil
}

func (d *Device) mapFA(c *call) error {
	if d.phase != poweredOn {
		return refuse(statusBadSystemState, "the firmware is running")
	}
	_, pages, err := d.parseBlocks(c)
	d.firmwarePages += pages
	return err
}

func (d *Device) unmapFA(*call) error {
	if d.phase == hcaOpen {
		return refuse(statusBadSystemState, "CLOSE_HCA must come first")
	}
	d.phase, d.firmwarePages, d.icm = poweredOn, 0, icm{}
	return nil
}

func (d *Device) runFW(*call) error {
	switch {
	case d.phase != poweredOn:
		return refuse(statusBadSystemState, "the firmware is running already")
	case d.firmwarePages < firmwareAreaPages:
		return refuse(statusBadSystemState, "MAP_FA must come first")
	}
	d.phase = firmwareRunning
	return nil
}

// modStatCfg has an input mailbox only when it sets something.
func (d *Device) modStatCfg(c *call) error {
	const set, query = 0, 2
	switch c.opModifier {
	case set:
		return d.setPageSize(c)
	case query:
		return d.queryPortGUID(c)
	}
	return refuse(statusBadOp, "it has the modifier %d, and the card has 0 to set and 2 to query", c.opModifier)
}

// setPageSize accepts the one setting that mlx4_MOD_STAT_CFG makes.
func (d *Device) setPageSize(c *call) error {
	if err := d.readInbox(c, 4); err != nil {
		return err
	}
	setsPageSize, logPages := c.in[2]&1 != 0, c.in[3]
	if setsPageSize && logPages != 0 {
		return refuse(statusBadParam, "a page of context memory must have 4 KiB")
	}
	return nil
}

// queryPortGUID is read by mlx4_get_phys_port_id.
func (d *Device) queryPortGUID(c *call) error {
	p, err := d.findPort(c.inModifier >> 8)
	if err != nil {
		return err
	}
	out := c.outbox(0x20)
	be.PutUint32(out[0x14:], uint32(p.GUID>>32))
	be.PutUint32(out[0x1c:], uint32(p.GUID))
	return nil
}

// queryAdapter is read by mlx4_QUERY_ADAPTER and get_board_id, which reverses the bytes of each word.
func (d *Device) queryAdapter(c *call) error {
	out := c.outbox(0x100)
	out[0x10] = intaPin
	for i, letter := range []byte(boardID) {
		out[0xf0+i^3] = letter
	}
	return nil
}

func (d *Device) initHCA(c *call) error {
	if d.phase == hcaOpen {
		return refuse(statusBadSystemState, "the card is open already")
	}
	p, err := d.parseProfile(c.in)
	if err != nil {
		return err
	}
	if err := d.adapter.CheckOpen(d.program); err != nil {
		return err
	}
	d.openHCA(p)
	return nil
}

// queryHCA returns what INIT_HCA was given. Its first words differ: they have capabilities and a clock, which this card lacks.
func (d *Device) queryHCA(c *call) error {
	out := c.outbox(profileSize)
	copy(out[0x10:], d.profile.mailbox[0x10:])
	return nil
}

// diagOffsets has diag_basic and diag_device_only of Linux's mlx4_ib.
var diagOffsets = map[string]int{
	"rq_num_lle": 0x00, "sq_num_lle": 0x04, "rq_num_lqpoe": 0x08, "sq_num_lqpoe": 0x0c, "rq_num_lpe": 0x18, "sq_num_lpe": 0x1c,
	"rq_num_wrfe": 0x20, "sq_num_wrfe": 0x24, "sq_num_mwbe": 0x2c, "sq_num_bre": 0x34, "sq_num_rire": 0x44, "rq_num_rire": 0x48,
	"sq_num_rae": 0x4c, "rq_num_rae": 0x50, "sq_num_roe": 0x54, "sq_num_tree": 0x5c, "sq_num_rree": 0x64, "rq_num_rnr": 0x68,
	"sq_num_rnr": 0x6c, "rq_num_oos": 0x100, "sq_num_oos": 0x104, "rq_num_udsdprd": 0x118, "rq_num_dup": 0x130, "sq_num_to": 0x134,
	"num_cqovf": 0x1a0,
}

func (d *Device) diagReport(c *call) error {
	const transportErrors = 2 // MLX4_OP_MOD_QUERY_TRANSPORT_CI_ERRORS
	if c.opModifier != transportErrors || c.inModifier > uint32(d.adapter.Node.NumPorts()) {
		return refuse(statusBadParam, "there is no report %d of port %d", c.opModifier, c.inModifier)
	}
	counters := d.adapter.DeviceCounters()
	if c.inModifier != 0 {
		counters = d.adapter.Counters(&d.adapter.Node.Ports[c.inModifier])
	}
	out := c.outbox(0x200)
	for _, counter := range counters {
		if offset, ok := diagOffsets[counter.Name]; ok {
			be.PutUint32(out[offset:], uint32(counter.Value))
		}
	}
	return nil
}

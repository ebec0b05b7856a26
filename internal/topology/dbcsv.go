package topology

import (
	"cmp"
	"fmt"

	"github.com/softib/softib/internal/wire"
)

// ibdiagnet's db_csv file is a series of tables, of which these describe the topology, in the order in which they are applied.
var dbTables = [...]struct {
	name       string
	isRequired bool
	columns    []string // that it must have
	read       func(*dbReader, *csvRow) error
}{
	{"NODES", true, []string{"NodeDesc", "NumPorts", "NodeType", "NodeGUID"}, (*dbReader).nodeRow},
	{"SWITCHES", false, []string{"NodeGUID"}, (*dbReader).switchRow},
	{"PORTS", false, []string{"NodeGuid", "PortNum"}, (*dbReader).portRow},
	{"LINKS", true, []string{"NodeGuid1", "PortNum1", "NodeGuid2", "PortNum2"}, (*dbReader).linkRow},
}

func isDBLine(line string) bool { return sectionMarker(line) == "START_NODES" }

type dbReader struct {
	linkList
	byGUID map[wire.GUID]int32
	rates  map[End]wire.Rate // of the ports whose rows have one, with 0 for a part that is unknown
}

func parseDBCSV(name, text string) (*Topology, error) {
	r := dbReader{byGUID: map[wire.GUID]int32{}, rates: map[End]wire.Rate{}}
	sections := csvSections{byName: map[string]*csvSection{}}
	for _, table := range dbTables {
		sections.byName[table.name] = new(csvSection)
	}
	if err := cmp.Or(r.readLines(name, text, sections.line), sections.checkEnded()); err != nil {
		return nil, err
	}
	for _, table := range dbTables {
		section := sections.byName[table.name]
		if table.isRequired && len(section.rows) == 0 {
			return nil, fmt.Errorf("%s: there is no table from START_%s to END_%[2]s; is the file cut short?", name, table.name)
		}
		if err := section.each(table.columns, func(row *csvRow) error { return table.read(&r, row) }); err != nil {
			return nil, err
		}
	}
	if len(r.nodes) == 0 {
		return nil, fmt.Errorf("%s: the table of nodes is empty", name)
	}
	return r.finish()
}

func (r *dbReader) nodeRow(row *csvRow) error {
	n := Node{
		Description: row.text("NodeDesc"),
		Kind:        Kind(row.number("NodeType", uint64(Adapter), uint64(Router))),
		Ports:       uint8(row.number("NumPorts", 1, MaxPorts)),
		GUID:        row.guid("NodeGUID"),
		SystemGUID:  row.optionalGUID("SystemImageGUID"),
		VendorID:    uint32(row.optionalNumber("VendorID", 1<<24-1)),
		DeviceID:    uint16(row.optionalNumber("DeviceID", 1<<16-1)),
	}
	// The row is the node's NodeInfo, which has the GUID of the port that it was read through.
	portGUID, port := row.optionalGUID("PortGUID"), uint8(row.optionalNumber("LocalPortNum", MaxPorts))
	if row.err != nil {
		return row.err
	}
	other, taken := r.byGUID[n.GUID]
	if taken {
		return fmt.Errorf("the node %v already has a row at %v", n.GUID, r.sources[other].at)
	}
	node, err := r.addDescribed(n, row.at)
	if err != nil {
		return err
	}
	r.byGUID[n.GUID] = node
	if n.Kind == Switch || n.Ports == 1 {
		port = 1
	}
	if port >= 1 && port <= n.Ports {
		r.nodes[node].Address(port).GUID = portGUID
	}
	return nil
}

// node returns the node that a column names. If there is none, it warns that the row is left out.
func (r *dbReader) node(row *csvRow, column string) (_ int32, ok bool) {
	guid := row.guid(column)
	node, ok := r.byGUID[guid]
	if !ok && row.err == nil {
		r.warnf(row.at, "%v is not in the table of nodes; this row is left out", guid)
	}
	return node, ok && row.err == nil
}

func (r *dbReader) switchRow(row *csvRow) error {
	if node, ok := r.node(row, "NodeGUID"); ok {
		r.nodes[node].EnhancedPort0 = row.optionalNumber("ENP0", 1) == 1 && r.nodes[node].Kind == Switch
	}
	return row.err
}

// dbSpeeds is the encoding of IBLinkSpeed in ibdm's Fabric.h, which has a byte for each of PortInfo's fields and one for FDR10.
var dbSpeeds = map[uint64]wire.Speed{
	1: wire.SDR, 2: wire.DDR, 4: wire.QDR, 1 << 8: wire.FDR, 2 << 8: wire.EDR, 4 << 8: wire.HDR, 8 << 8: wire.NDR, 1 << 16: wire.FDR10, 1 << 24: wire.XDR,
}

func (r *dbReader) portRow(row *csvRow) (err error) {
	port := uint8(row.number("PortNum", 0, MaxPorts))
	node, ok := r.node(row, "NodeGuid")
	if !ok {
		return row.err
	}
	n, end := &r.nodes[node], End{node, port}
	if err := r.checkPort(end); err != nil {
		return err
	}
	if row.has("LinkWidthActv") && row.has("LinkSpeedActv") {
		rate := wire.Rate{Width: wire.Width(row.number("LinkWidthActv", 0, 1<<8-1)), Speed: dbSpeeds[row.number("LinkSpeedActv", 0, 1<<32-1)]}
		if rate.Width.Lanes() == 0 {
			rate.Width = 0
		}
		r.rates[end] = rate
	}
	if (n.Kind == Switch) != (port == 0) { // a switch has its address on port 0 alone
		return row.err
	}
	a := n.Address(port)
	a.GUID, a.LMC = cmp.Or(row.optionalGUID("PortGuid"), a.GUID), uint8(row.optionalNumber("LMC", 7))
	if row.has("LID") {
		a.LID, err = parseLID(row.text("LID"))
	}
	return cmp.Or(row.err, err)
}

func (r *dbReader) linkRow(row *csvRow) error {
	portA, portB := uint8(row.number("PortNum1", 1, MaxPorts)), uint8(row.number("PortNum2", 1, MaxPorts))
	nodeA, hasA := r.node(row, "NodeGuid1")
	nodeB, hasB := r.node(row, "NodeGuid2")
	if !hasA || !hasB {
		return row.err
	}
	a, b := End{nodeA, portA}, End{nodeB, portB}
	rateA, isStated := r.rates[a]
	rate := fillRate(rateA, r.rates[b])
	if isStated && (rate.Width == 0 || rate.Speed == 0) {
		r.warnOfUnknownRate(row.at, a)
	}
	return cmp.Or(
		r.addLink(listedLink{Cable: Cable{A: a, B: b, Rate: rateA}, at: row.at}),
		r.addLink(listedLink{Cable: Cable{A: b, B: a, Rate: r.rates[b]}, at: row.at}),
	)
}

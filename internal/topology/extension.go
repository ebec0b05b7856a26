package topology

import (
	"errors"

	"github.com/softib/softib/internal/wire"
)

// extensionPrefix starts the lines for what ibnetdiscover's format cannot say.
// To other readers they are comments.
const extensionPrefix = "# softib:"

// A membership is a port that an extension line puts into a partition.
type membership struct {
	guid      wire.GUID
	at        position
	partition int
	full      bool
}

// extensionLine reads what Write put after extensionPrefix.
func (r *textReader) extensionLine(c cursor) (err error) {
	word := c.word()
	switch word {
	case "pulled":
		return r.portLine(c, true)
	case "port":
		label, _ := c.between('[', ']')
		_, address, err := r.ownPort(label, &c)
		if err != nil {
			return err
		}
		return readLIDAndLMC(c, address)
	case "max_mad":
		if r.record == noRecord {
			return errors.New("max_mad must follow a Ca line")
		}
		r.nodes[r.record].MaxMAD, err = parseMaxMAD(c.word())
	case "model", "name", "numa_node", "bridged", "ip", "limit", "link_layer":
		return r.traitLine(word, c)
	case "partition":
		return r.addPartition(c.word())
	case "indx0":
		if len(r.partitions) == 0 {
			return errors.New("indx0 must follow a partition line")
		}
		return r.partitions[len(r.partitions)-1].setIndex0(c.word())
	case "full", "limited":
		if len(r.partitions) == 0 {
			return errors.New("members must follow a partition line")
		}
		for text := c.word(); text != "" && err == nil; text = c.word() {
			if len(r.members) == maxPartitions*maxNodes {
				return errors.New("the partitions have more members than a topology has ports")
			}
			m := membership{at: r.at, partition: len(r.partitions) - 1, full: word == "full"}
			m.guid, err = ParseGUID(text)
			r.members = append(r.members, m)
		}
	}
	return err
}

// addMembers fills the partitions, now that every port has its GUID.
func (r *textReader) addMembers(t *Topology) error {
	if len(r.members) == 0 {
		return nil
	}
	kinds := map[wire.GUID]Kind{}
	for i := range t.Nodes {
		for _, a := range t.Nodes[i].Addresses {
			kinds[a.GUID] = t.Nodes[i].Kind
		}
	}
	for _, m := range r.members {
		kind, known := kinds[m.guid]
		if !known {
			return m.at.errorf("no port has the GUID %v", m.guid)
		}
		if err := r.addMember(&t.Partitions[m.partition], kind, m.guid, m.full); err != nil {
			return m.at.errorf("%w", err)
		}
	}
	return nil
}

package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/softib/softib/internal/wire"
)

const (
	yamlVersion        = "1"
	defaultSwitchPorts = 36
	maxHostAdapters    = 64
	// maxName leaves room in a description for " HCA-64".
	maxName = maxDescription - 7
)

// A yamlReader builds a topology from softib's own format.
type yamlReader struct {
	builder
	rate wire.Rate
	// ends holds each name's ports. A host's are counted across its adapters.
	ends map[string][]End

	include  includer           // nil unless the topology is from a file
	devinfos map[string]devinfo // by the name that the topology gives
	// traitsAt lets the nodes of a range share their traits, by the first of their settings.
	traitsAt map[*field]Traits
	ipUses   map[*field]int // how many adapters have had each setting of ip
}

func parseYAML(name, text string, include includer) (*Topology, error) {
	document, err := decodeYAML(name, text)
	if err != nil {
		return nil, err
	}
	// The version comes first, since another version may have other keys.
	var version value
	for _, f := range document.fields {
		if f.key == "version" {
			version = f.value
		}
	}
	if version.text == "" {
		return nil, document.at.errorf("a YAML topology starts with \"version: %s\"", yamlVersion)
	} else if strings.TrimSuffix(version.text, ".0") != yamlVersion {
		return nil, version.at.errorf("this softib reads version %s, not %.40q", yamlVersion, version.text)
	}
	top, err := document.object("a topology", "version", "rate", "switches", "hosts", "cables", "partitions", "faults")
	if err != nil {
		return nil, err
	}
	r := yamlReader{rate: wire.DefaultRate, ends: map[string][]End{}, include: include, devinfos: map[string]devinfo{}, traitsAt: map[*field]Traits{}, ipUses: map[*field]int{}}
	r.warnIfNotUTF8(name, text)
	if err := setting(top, "rate", &r.rate, parseFullRate); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.declare(top["hosts"], r.addHost), r.declare(top["switches"], r.addSwitch)); err != nil {
		return nil, err
	}
	if len(r.nodes) == 0 {
		return nil, document.at.errorf("the topology has no hosts and no switches")
	}
	if err := r.layCables(top["cables"].list()); err != nil {
		return nil, err
	}
	if err := r.completeGUIDs(); err != nil {
		return nil, err
	}
	for _, partition := range top["partitions"].list() {
		if err := r.readPartition(partition); err != nil {
			return nil, err
		}
	}
	t, err := r.complete()
	if err != nil {
		return nil, err
	}
	for _, rule := range top["faults"].list() {
		if rule.text == "" {
			return nil, rule.at.errorf("a fault is a rule on one line, such as drop,rate=0.05")
		}
		t.Faults = append(t.Faults, Fault{rule.text, rule.at.String()})
	}
	return t, nil
}

func parseFullRate(s string) (wire.Rate, error) {
	speed := speedNamed(s)
	if speed != 0 {
		return wire.Rate{Width: wire.Width4x, Speed: speed}, nil
	}
	rate, err := parseRate(s)
	if err == nil && rate.Speed == 0 {
		err = fmt.Errorf("the rate %.40q lacks a speed, as in 4xEDR", s)
	}
	return rate, err
}

// expand returns the names that a pattern stands for: itself, or for a range
// such as node01..12 or node01..node12 each name in turn.
func expand(pattern string) ([]string, error) {
	first, last, isRange := strings.Cut(pattern, "..")
	if first == "" || len(first) > maxName || strings.ContainsFunc(pattern, func(r rune) bool { return r == ':' || r == ' ' || !unicode.IsPrint(r) }) {
		return nil, fmt.Errorf("%.80q is not a name: that is one word of up to %d bytes, without a colon", pattern, maxName)
	}
	if !isRange {
		return []string{pattern}, nil
	}
	stem := strings.TrimRight(first, "0123456789")
	from, fromErr := strconv.ParseUint(first[len(stem):], 10, 32)
	to, toErr := strconv.ParseUint(strings.TrimPrefix(last, stem), 10, 32)
	if fromErr != nil || toErr != nil || to < from {
		return nil, fmt.Errorf("%.80q is not a rising range such as node1..8", pattern)
	}
	if to-from >= maxNodes {
		return nil, errTooMany
	}
	var names []string
	for i := from; i <= to; i++ {
		names = append(names, fmt.Sprintf("%s%0*d", stem, len(first)-len(stem), i))
	}
	return names, nil
}

func (r *yamlReader) declare(section value, add func(name string, settings value) error) error {
	for entry := range section.named {
		names, err := expand(entry.key)
		if err != nil {
			return entry.at.errorf("%w", err)
		}
		for _, name := range names {
			ends := r.ends[name]
			if ends != nil {
				return entry.at.errorf("%q is already defined at %v", name, r.sources[ends[0].Node].at)
			}
			if err := add(name, entry.value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *yamlReader) addSwitch(name string, settings value) error {
	object, err := settings.object("a switch", "ports", "guid", "lid", "link_layer", "bridged")
	if err != nil {
		return err
	}
	return r.addNode(newSwitch(r.switches+1, cleanDescription(name), defaultSwitchPorts), name, object, settings)
}

var adapterKeys = []string{"name", "numa_node", "ip", "ports", "guid", "lid", "lmc", "max_mad", "link_layer", "model", "limits", "devinfo", "device"}

// addHost takes a list or a number of adapters, or the settings of the only one.
func (r *yamlReader) addHost(name string, settings value) error {
	object, err := settings.object("a host", append([]string{"adapters"}, adapterKeys...)...)
	if err != nil {
		return err
	}
	adapters := []value{settings}
	if list, ok := object["adapters"]; ok {
		if len(object) > 1 {
			return list.at.errorf("a host with a list of adapters has its settings in that list")
		}
		adapters = list.list()
		count, err := parseNumber("the number of adapters", cmp.Or(list.text, strconv.Itoa(len(adapters))), 1, maxHostAdapters)
		if err != nil {
			return list.at.errorf("%w", err)
		}
		if list.text != "" {
			adapters = slices.Repeat([]value{{at: list.at}}, int(count))
		}
	}
	for i, adapter := range adapters {
		object, err := adapter.object("an adapter", adapterKeys...)
		if err != nil {
			return err
		}
		n := newAdapter(len(r.nodes)+1, fmt.Sprintf("%s HCA-%d", cleanDescription(name), i+1), 1)
		if err := r.addNode(n, name, object, adapter); err != nil {
			return err
		}
	}
	return nil
}

// maxAdapterPorts is the most that libibumad finds.
const maxAdapterPorts = 9

func (r *yamlReader) addNode(n Node, name string, object map[string]value, settings value) error {
	parsePorts := func(s string) (uint8, error) {
		limit := uint64(MaxPorts)
		if n.Kind == Adapter {
			limit = maxAdapterPorts
		}
		count, err := parseNumber("the number of ports", s, 1, limit)
		return uint8(count), err
	}
	var first Address
	if err := cmp.Or(
		setting(object, "ports", &n.Ports, parsePorts),
		setting(object, "guid", &n.GUID, ParseGUID),
		setting(object, "lid", &first.LID, parseLID),
		setting(object, "lmc", &first.LMC, parseLMC),
		setting(object, "max_mad", &n.MaxMAD, parseMaxMAD),
	); err != nil {
		return err
	}
	n.SystemGUID = n.GUID
	node, err := r.add(n, name, settings.at)
	if err != nil {
		return settings.at.errorf("%w", err)
	}
	if len(settings.fields) > 0 {
		traits, known := r.traitsAt[&settings.fields[0]]
		if !known || n.Kind == Switch { // an adapter may have had these settings, through an anchor
			if traits, err = r.readTraits(object, n.addressCount()); err != nil {
				return err
			}
			r.traitsAt[&settings.fields[0]] = traits
		}
		if ip, ok := object["ip"]; ok {
			if traits.IPs, err = laterIPs(traits.IPs, r.ipUses[&settings.fields[0]]); err != nil {
				return ip.at.errorf("%w", err)
			}
			r.ipUses[&settings.fields[0]]++
		}
		r.setTraits(node, traits)
	}
	for i := range r.nodes[node].Addresses {
		r.nodes[node].Addresses[i].LMC = first.LMC
	}
	r.nodes[node].Addresses[0].LID = first.LID
	for port := uint8(1); port <= n.Ports; port++ {
		r.ends[name] = append(r.ends[name], End{node, port})
	}
	return nil
}

// A selection is what NAME or NAME:PORT stands for, for one name of a range.
type selection struct {
	name  string
	ends  []End
	exact bool
}

func (r *yamlReader) selections(text string) ([]selection, error) {
	pattern, portText, exact := strings.Cut(text, ":")
	names, err := expand(pattern)
	if err != nil {
		return nil, err
	}
	var selected []selection
	for _, name := range names {
		ends := r.ends[name]
		if ends == nil {
			return nil, fmt.Errorf("%q is not among the hosts and switches", name)
		}
		if exact {
			port, err := parseNumber("the port of "+name, portText, 1, uint64(len(ends)))
			if err != nil {
				return nil, err
			}
			ends = ends[port-1 : port]
		}
		selected = append(selected, selection{name, ends, exact})
	}
	return selected, nil
}

// layCables reads lines such as "node1..8 leaf1" and "leaf1:35 leaf2:35 4xHDR".
// Ports that are named are reserved first, and the other ends take the lowest
// that remain.
func (r *yamlReader) layCables(lines []value) error {
	type request struct {
		sides [2]selection
		rate  wire.Rate
		at    position
	}
	var requests []request
	reserved := map[End]bool{}
	for _, line := range lines {
		sides, rate, err := r.readCable(line)
		if err == nil && len(requests)+len(sides[0])*len(sides[1]) > r.ports/2+1 {
			err = errors.New("these are more cables than the hosts and switches have ports for")
		}
		if err != nil {
			return line.at.errorf("%w", err)
		}
		for _, a := range sides[0] {
			for _, b := range sides[1] {
				requests = append(requests, request{[2]selection{a, b}, rate, line.at})
				reserved[a.ends[0]] = reserved[a.ends[0]] || a.exact
				reserved[b.ends[0]] = reserved[b.ends[0]] || b.exact
			}
		}
	}
	r.startCabling()
	for _, q := range requests {
		var ends [2]End
		for i, side := range q.sides {
			free := slices.IndexFunc(side.ends, func(e End) bool { return side.exact || !reserved[e] })
			if free < 0 {
				return q.at.errorf("%q has no free port: it has %d, and \"ports\" gives it more", side.name, len(side.ends))
			}
			ends[i] = side.ends[free]
			reserved[ends[i]] = true
		}
		if err := r.connect(Cable{A: ends[0], B: ends[1], Rate: q.rate}, q.at); err != nil {
			return q.at.errorf("%w", err)
		}
	}
	return nil
}

func (r *yamlReader) readCable(line value) (sides [2][]selection, rate wire.Rate, err error) {
	words := strings.Fields(line.text)
	for _, item := range line.items {
		words = append(words, item.text)
	}
	if len(words) < 2 || len(words) > 3 {
		return sides, rate, errors.New(`a cable is two ends and perhaps a rate, as in "node1 leaf1" or "leaf1:35 leaf2:35 4xHDR"`)
	}
	for i := range sides {
		if sides[i], err = r.selections(words[i]); err != nil {
			return sides, rate, err
		}
	}
	if len(words) == 2 {
		return sides, r.rate, nil
	}
	rate, err = parseFullRate(words[2])
	return sides, rate, err
}

func (r *yamlReader) readPartition(v value) error {
	object, err := v.object("a partition", "key", "indx0", "full", "limited")
	if err != nil {
		return err
	}
	if err := r.addPartition(object["key"].text); err != nil {
		return v.at.errorf("%w", err)
	}
	partition := &r.partitions[len(r.partitions)-1]
	if flag, ok := object["indx0"]; ok {
		if err := partition.setIndex0(flag.text); err != nil {
			return flag.at.errorf("%w", err)
		}
	}
	listed := map[wire.GUID]bool{}
	for _, kind := range [...]string{"full", "limited"} {
		for _, member := range object[kind].list() {
			selected, err := r.selections(member.text)
			if err != nil {
				return member.at.errorf("%w", err)
			}
			for _, s := range selected {
				if r.nodes[s.ends[0].Node].Kind == Switch {
					s.ends = s.ends[:1]
				}
				for _, e := range s.ends {
					guid := r.nodes[e.Node].Address(e.Port).GUID
					if listed[guid] {
						return member.at.errorf("%q is listed twice in partition %v", s.name, partition.Key)
					}
					listed[guid] = true
					if err := r.addMember(partition, r.nodes[e.Node].Kind, guid, kind == "full"); err != nil {
						return member.at.errorf("%w", err)
					}
				}
			}
		}
	}
	return nil
}

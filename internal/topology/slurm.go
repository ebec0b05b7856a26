package topology

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Slurm's topology.conf has a line for each switch, with its children. See topology.conf(5).
//
//	SwitchName=leaf1 Nodes=n[01-04] LinkSpeed=100
//	SwitchName=spine Switches=leaf[1-2]

var (
	slurmEntry   = regexp.MustCompile(`^(?i:SwitchName|BlockName|BlockSizes|RingName)\s*=`)
	slurmSetting = regexp.MustCompile(`^([A-Za-z]+)\s*=\s*("[^"]*"|[^\s"]*)\s*`)
	slurmInclude = regexp.MustCompile(`^(?i:include)\s`)
	// slurmMistyped matches a line that cannot be skipped, although it does not start with a setting.
	slurmMistyped = regexp.MustCompile(`(?i)^SwitchName|\b(Nodes|Switches)\s*=`)
	// slurmLeftover matches what may be the rest of a line that was wrapped.
	slurmLeftover = regexp.MustCompile(`^[\w.,\[\]-]+(\s+[A-Za-z]+=.*)?$`)
)

func isSlurmLine(line string) bool { return slurmEntry.MatchString(line) }

// A slurmSwitch is one line of the file.
type slurmSwitch struct {
	at              position
	name            string
	nodes, switches []string
}

type slurmReader struct {
	linkList
	entries   []slurmSwitch
	namesLeft int // how many more its lists may hold

	continued   strings.Builder // the lines so far that ended in a backslash
	continuedAt position        // of the first of them, while there are any
}

func parseSlurm(name, text string) (*Topology, error) {
	r := slurmReader{namesLeft: maxPortTotal / 2}
	r.warnIfNotUTF8(name, text)
	for at, line := range lines(name, text) {
		at, line = r.join(at, line)
		if err := r.line(at, line); err != nil {
			return nil, at.errorf("%w", err)
		}
	}
	if r.continuedAt.line != 0 {
		return nil, r.continuedAt.errorf("this line goes on after a backslash, but the file ends; is it cut short?")
	}
	if len(r.entries) == 0 {
		return nil, fmt.Errorf("%s: no line starts with SwitchName", name)
	}
	if err := r.buildTree(); err != nil {
		return nil, err
	}
	return r.finish()
}

// join drops a line's comment. It returns "" for a line that ends in a backslash, and the whole with the last part.
func (r *slurmReader) join(at position, line string) (position, string) {
	line, _, _ = strings.Cut(line, "#")
	line, goesOn := strings.CutSuffix(strings.TrimSpace(line), `\`)
	if r.continuedAt.line == 0 {
		r.continuedAt = at
	} else if slurmSetting.MatchString(line) { // its indentation has gone
		r.continued.WriteByte(' ')
	}
	r.continued.WriteString(line)
	if goesOn {
		return at, ""
	}
	at, line = r.continuedAt, strings.TrimSpace(r.continued.String())
	r.continued.Reset()
	r.continuedAt = position{}
	return at, line
}

func (r *slurmReader) line(at position, line string) error {
	switch {
	case slurmInclude.MatchString(line):
		return errors.New("softib does not follow Include; put the included file's lines here")
	case slurmSetting.MatchString(line):
	case slurmMistyped.MatchString(line):
		return errors.New("a switch's line is as in: SwitchName=leaf1 Nodes=n[01-04]")
	case len(r.entries) > 0 && slurmLeftover.MatchString(line):
		return fmt.Errorf("%.40q is not a setting such as SwitchName=leaf1; if it belongs to the line above, end that with a backslash", line)
	default:
		return nil // a prompt or a warning
	}
	settings, err := readSlurmSettings(line)
	if err != nil {
		return err
	}
	s := slurmSwitch{at: at, name: settings["switchname"]}
	nodes, switches := settings["nodes"], settings["switches"]
	_, isFromScontrol := settings["level"]
	switch {
	case s.name == "":
		return errors.New("this line has no SwitchName; if it belongs to the line above, end that with a backslash")
	case len(r.entries) == maxSwitches:
		return errTooMany
	case switches != "" && isFromScontrol: // scontrol show topology lists all the nodes below a switch
		nodes = ""
	case switches != "" && nodes != "":
		return fmt.Errorf("switch %.80q has both Nodes and Switches, which Slurm refuses too", s.name)
	}
	if s.nodes, err = r.expand(nodes); err != nil {
		return err
	}
	if s.switches, err = r.expand(switches); err != nil {
		return err
	}
	r.entries = append(r.entries, s)
	return nil
}

func (r *slurmReader) expand(list string) ([]string, error) {
	names, err := expandHostlist(list, min(maxNodes, r.namesLeft))
	r.namesLeft -= len(names)
	return names, err
}

// readSlurmSettings returns a line's values by their keys in lower case.
func readSlurmSettings(line string) (map[string]string, error) {
	settings := map[string]string{}
	for line != "" {
		match := slurmSetting.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("%.40q is not a setting such as Nodes=n[01-04]; a list with spaces needs quotes", line)
		}
		key, value := strings.ToLower(match[1]), strings.Trim(match[2], `"`)
		_, isRepeated := settings[key]
		switch key {
		case "switchname", "nodes", "switches", "level":
		case "linkspeed": // its units are arbitrary, and Slurm does not use it
		case "blockname", "blocksizes", "ringname":
			return nil, fmt.Errorf("%s belongs to a block or ring topology, which does not say how nodes are cabled; "+
				"softib reads only trees, of SwitchName lines", match[1])
		default:
			return nil, fmt.Errorf("%.40q is not one of the keys SwitchName, Nodes, Switches and LinkSpeed", match[1])
		}
		switch {
		case isRepeated:
			return nil, fmt.Errorf("this line gives %s twice", match[1])
		case value == "" || strings.Contains(value, "="):
			return nil, fmt.Errorf("%s has no value; is the line cut short?", match[1])
		}
		settings[key], line = value, line[len(match[0]):]
	}
	return settings, nil
}

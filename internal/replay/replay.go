// Package replay is the format of the files that softib run --record writes, and --replay reads. A record can be long,
// so this uses a YAML library whose cost is linear, and not the one that points at mistakes in topologies.
package replay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/seed"
)

const (
	// Version is that of the format. What a file of this version means never changes.
	Version = 1
	maxSize = 16 << 20
	// maxKeys is more than any mapping of a replay file has. The library compares each key with all the others.
	maxKeys = 256
	heading = "# What softib's fault rules did in one run. To do it again: softib run --replay FILE -- COMMAND\n"
)

// File is a recorded run.
type File struct {
	Version int `yaml:"version"`
	// Command and Ending are for the reader, and to tell how a replay differs.
	Command []string `yaml:"command,flow"`
	Ending  string   `yaml:"ending"`

	Node   string    `yaml:"node,omitempty"`
	Fabric Fabric    `yaml:"fabric"`
	Seed   seed.Seed `yaml:"seed"`
	// Given has the rules of the command line. The others came from the topology, or from the command.
	Given []string `yaml:"given,omitempty"`

	fault.Record `yaml:",inline"`
}

// Fabric has the flags that shaped the fabric, apart from those that open it to other users and machines.
type Fabric struct {
	Topology   string  `yaml:"topology"`
	Adapter    string  `yaml:"adapter"`
	LinkLayer  string  `yaml:"link_layer"`
	SM         string  `yaml:"sm"`
	Namespaces bool    `yaml:"namespaces,omitempty"`
	Strict     bool    `yaml:"strict,omitempty"`
	Memlock    bool    `yaml:"memlock,omitempty"`
	ZeroCopy   bool    `yaml:"zero_copy,omitempty"`
	Slowdown   float64 `yaml:"slowdown,omitempty"`
}

// Write writes the file in the present version.
func (f File) Write(w io.Writer) error {
	f.Version = Version
	if _, err := io.WriteString(w, heading); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(f), encoder.Close())
}

// Load reads a replay file. The command and its daemon both do, so it cannot be a pipe.
func Load(path string) (*File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxSize:
		return nil, fmt.Errorf("%s is larger than the %d MiB that a replay file can be", path, maxSize>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Parse reads the text of a replay file.
func Parse(text []byte) (*File, error) {
	var document yaml.Node
	err := yaml.Unmarshal(text, &document)
	if err == nil && hasLargeMapping(&document) {
		err = fmt.Errorf("a mapping has more than %d keys", maxKeys)
	}
	// The version comes first, since another version may have other keys.
	var head struct {
		Version int        `yaml:"version"`
		Seed    *seed.Seed `yaml:"seed"`
	}
	if err == nil {
		err = document.Decode(&head)
	}
	_, isOtherYAML := errors.AsType[*yaml.TypeError](err) // whose text is about Go's types
	switch {
	case err != nil && !isOtherYAML:
		return nil, fmt.Errorf("it is not a replay file: %w", err)
	case head.Version > Version:
		return nil, fmt.Errorf("this softib reads replay files of version %d, not %d", Version, head.Version)
	case isOtherYAML || head.Version < 1 || head.Seed == nil:
		return nil, errors.New("it is not a replay file: those have a version and a seed, and come from softib run --record")
	}
	f := new(File)
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err = decoder.Decode(f); err != nil {
		return nil, err
	}
	return f, f.check()
}

func hasLargeMapping(n *yaml.Node) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys || slices.ContainsFunc(n.Content, hasLargeMapping)
}

func (f *File) check() error {
	rules := slices.Clone(f.Given)
	for _, r := range f.Rules {
		if r == nil || slices.Contains(r.Acted, nil) {
			return errors.New("a list under rules has an empty entry")
		}
		rules = append(rules, r.Rule)
	}
	for _, rule := range rules {
		if err := fault.Check(rule); err != nil {
			return err
		}
	}
	return nil
}

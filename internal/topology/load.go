package topology

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// The size limits. A subnet has 49,151 LIDs, and these admit more than that.
const (
	maxNodes     = 1 << 16
	maxSwitches  = 1 << 14
	maxPortTotal = 1 << 20
	maxFileBytes = 128 << 20 // with the files that it includes
	maxYAMLBytes = 1 << 20
)

// IsGenerated reports whether spec names a star or a fat tree, and no file.
func IsGenerated(spec string) bool {
	shape, _, _ := strings.Cut(spec, ":")
	_, err := os.Stat(spec)
	return err != nil && (shape == "star" || shape == "fat-tree")
}

// Load returns the topology that spec names: star:N, fat-tree:RADIX,LEVELS or a file.
func Load(spec string) (*Topology, error) {
	if IsGenerated(spec) {
		shape, arguments, _ := strings.Cut(spec, ":")
		return generate(shape, arguments)
	}
	content, err := readFile(spec, maxFileBytes)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("topology %q is not a file, star:N or fat-tree:RADIX,LEVELS", spec)
	}
	if err != nil {
		return nil, err
	}
	return parse(spec, content, readIncluded)
}

// Parse reads a topology file of any supported format from memory. The file
// cannot include others. Errors and warnings start with name.
func Parse(name string, content []byte) (*Topology, error) {
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s: %w", name, errTooLarge)
	}
	return parse(name, string(content), nil)
}

func parse(name, content string, include includer) (*Topology, error) {
	text, err := decodeText(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	topo, err := parseText(name, text, include)
	if err != nil {
		return nil, errors.Join(err, checkUTF8(name, text))
	}
	return topo, nil
}

func parseText(name, text string, include includer) (*Topology, error) {
	r := newTextReader(include)
	err := r.read(name, text)
	if len(r.nodes) == 0 {
		read := readerFor(name, text)
		switch {
		case read != nil && !yamlVersionLine.MatchString(text): // in YAML, the line that chose the reader is a name
			return read(name, text)
		case looksLikeYAML(name, text):
			return parseYAML(name, text, include)
		case err == nil:
			err = fmt.Errorf("%s: %s", name, explainNoRecords(text))
		}
	}
	if err != nil {
		return nil, err
	}
	return r.finish()
}

// readerFor returns the reader of the first line that only its format has, or nil.
func readerFor(name, text string) func(name, text string) (*Topology, error) {
	for _, line := range lines(name, text) {
		switch {
		case isLinkInfoLine(line):
			return parseLinkInfo
		case isLSTLine(line):
			return parseLST
		case isDBLine(line):
			return parseDBCSV
		case isSlurmLine(line):
			return parseSlurm
		}
	}
	return nil
}

// explainNoRecords says why text that has no node record is not a topology.
func explainNoRecords(text string) string {
	switch {
	case strings.TrimSpace(text) == "":
		return "the file is empty"
	case strings.Contains(text, " : 0x") && strings.Contains(text, " ports "):
		return "this lists nodes without their cables; save the output of ibnetdiscover without -l, -H, -S or -R"
	}
	return "no Switch, Ca, Hca or Rt record: expected the output of ibnetdiscover or iblinkinfo, an ibsim file, " +
		"a .lst or db_csv file, Slurm's topology.conf, or YAML that starts with \"version: 1\""
}

func generate(shape, arguments string) (*Topology, error) {
	if shape == "star" {
		hosts, err := strconv.Atoi(arguments)
		if err != nil {
			return nil, fmt.Errorf("star:N needs a number of hosts, as in star:8, not %q", arguments)
		}
		return Star(hosts)
	}
	first, second, _ := strings.Cut(arguments, ",")
	radix, radixErr := strconv.Atoi(strings.TrimSpace(first))
	levels, levelsErr := strconv.Atoi(strings.TrimSpace(second))
	if radixErr != nil || levelsErr != nil {
		return nil, fmt.Errorf("fat-tree:RADIX,LEVELS needs two numbers, as in fat-tree:36,2, not %q", arguments)
	}
	return FatTree(radix, levels)
}

// readFile reads a file or a pipe of at most limit bytes.
func readFile(path string, limit int) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var content strings.Builder
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		if info.Size() > int64(limit) {
			return "", fmt.Errorf("%s: %w", path, errTooLarge)
		}
		content.Grow(int(info.Size()))
	}
	if _, err := io.Copy(&content, io.LimitReader(f, int64(limit)+1)); err != nil {
		return "", err
	}
	if content.Len() > limit {
		return "", fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return content.String(), nil
}

var errTooLarge = fmt.Errorf("a topology, with the files it includes, is at most %d MiB", maxFileBytes>>20)

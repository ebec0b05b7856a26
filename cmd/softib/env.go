package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/shim"
)

func envCommand() *cobra.Command {
	var node string
	cmd := &cobra.Command{
		Use:     "env",
		Short:   "Print the variables that run sets, for a shell, an IDE or a container",
		Example: "  softib up\n  eval \"$(softib env --node node2)\"",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := dial(cmd)
			if err != nil {
				return err
			}
			defer c.Close()
			variables, err := nodeVariables(c, node)
			if err != nil {
				return err
			}
			if err = checkOnNode(c, variables); err != nil {
				return err
			}
			if c.Hello.Lifetime == control.OnDemand {
				logf("fabric %s ends soon after its last program; softib up keeps it", c.Place.Name())
			}
			for _, variable := range variables {
				name, value, _ := strings.Cut(variable, "=")
				fmt.Printf("export %s='%s'\n", name, strings.ReplaceAll(value, "'", `'\''`))
			}
			return nil
		},
	}
	addNodeFlag(cmd, &node)
	return cmd
}

func addNodeFlag(cmd *cobra.Command, node *string) {
	cmd.Flags().StringVar(node, "node", "",
		"the node's `NAME` or GUID, or auto to go by MPI rank (default: that of the enclosing softib run, else the first)")
	_ = cmd.RegisterFlagCompletionFunc("node", completeNodes) // fails only if there is no such flag
}

// nodeVariables returns NAME=VALUE for each variable that puts a program on a node.
func nodeVariables(c *control.Client, name string) ([]string, error) {
	request := control.Request{Op: control.OpNode, Node: name, IsDefault: name == ""}
	switch {
	case name == "auto":
		n, err := rank(os.Getenv)
		if err != nil {
			return nil, err
		}
		request.Node, request.Rank = "", &n
	case name == "" && os.Getenv(control.FabricVariable) == string(c.Place):
		request.Node = os.Getenv(shim.NodeVariable)
	}
	var node control.Node
	if err := c.Call(request, &node); err != nil {
		return nil, err
	}
	node.Environment = append(node.Environment, namespacesVariable(c.Hello.Shape)...)
	library, err := shim.Path()
	if err == nil && c.Place.IsShared() && c.Place.IsOwn() {
		library, err = shim.Publish(library, filepath.Dir(string(c.Place)))
	}
	if err != nil {
		return nil, err
	}
	return append(slices.Concat(node.Environment, launcherVariables(c.Hello.Shape)),
		depthVariable(1),
		"LD_PRELOAD="+preloadWith(os.Getenv("LD_PRELOAD"), library),
		"ASAN_OPTIONS="+asanOptions(os.Getenv("ASAN_OPTIONS"))), nil
}

// pinnedDepth is the depth from which the shim does not let a copied environment move programs to another node.
const pinnedDepth = 2

// depthVariable gives a command one more than this process's own depth, or least if that is more.
func depthVariable(least uint64) string {
	own, _ := strconv.ParseUint(os.Getenv(shim.DepthVariable), 10, 30) // outside softib it is 0
	return fmt.Sprintf("%s=%d", shim.DepthVariable, max(own+1, least))
}

// rankVariables lists the innermost launcher first: mpirun and torchrun run inside Slurm's jobs.
var rankVariables = []string{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "PMIX_RANK", "SLURM_PROCID"}

func rank(getenv func(string) string) (uint, error) {
	for _, name := range rankVariables {
		value := getenv(name)
		if value != "" {
			n, err := strconv.ParseUint(value, 10, 31)
			if err != nil {
				return 0, fmt.Errorf("--node auto: %s is %q, which is not a rank", name, value)
			}
			return uint(n), nil
		}
	}
	return 0, fmt.Errorf("--node auto needs a launcher such as mpirun, srun or torchrun: none of %s is set",
		strings.Join(rankVariables, ", "))
}

// preloadWith puts the shim last, where the kernel would be, and in place of any other softib's.
func preloadWith(preload, library string) string {
	libraries := strings.FieldsFunc(preload, func(r rune) bool { return r == ' ' || r == ':' })
	libraries = slices.DeleteFunc(libraries, func(path string) bool {
		return strings.HasPrefix(filepath.Base(path), "libsoftib-")
	})
	return strings.Join(append(libraries, library), ":")
}

// asanOptions lets AddressSanitizer start although it is not the first library.
func asanOptions(options string) string {
	const name = "verify_asan_link_order"
	if strings.Contains(options, name) {
		return options
	}
	return strings.TrimPrefix(options+":"+name+"=0", ":")
}

func withVariables(env, variables []string) []string {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), variable)
	}
	return env
}

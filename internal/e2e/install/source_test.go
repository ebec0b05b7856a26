package install

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/softib/softib/internal/e2e/harness"
)

const module = "github.com/softib/softib"

func TestGoInstallFromGit(t *testing.T) {
	sh := builder(t)
	repository, prefix := filepath.Join(sh.Dir(), "softib.git"), harness.TempDir(t)
	sh.WithEnv("GIT_DIR="+repository, "GIT_WORK_TREE="+harness.Root(t)).Run("sh", "-ec", `
		git init -q
		git add -A
		git -c user.name=test -c user.email=test@example.invalid -c commit.gpgSign=false commit -qm test
		git update-ref refs/tags/v0.0.1 HEAD`)
	// The other modules come from this machine's cache, and nothing is left in it.
	modules := strings.TrimSpace(sh.Run("sh", "-ec", `cd "$0"; go mod download; go env GOMODCACHE`, harness.Root(t)).Stdout)
	sh.WithEnv("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOPROXY=file://"+modules+"/cache/download", "GONOSUMDB=*",
		"GOMODCACHE="+filepath.Join(sh.Dir(), "modules"), "GOFLAGS=-modcacherw", "GOBIN="+prefix+"/bin",
		"PATH="+strings.TrimSpace(sh.Run("go", "env", "GOROOT").Stdout)+"/bin:/usr/bin:/bin", "GOTOOLCHAIN=local",
	).Run("sh", "-ec", harness.CodeUnder(t, "docs/install.md", "With Go"))

	user := newcomer(t, prefix)
	user.Run("sh", "-c", "softib version").Want(`^softib version v0\.0\.1 `)
	wantTransfer(t, user, "/tmp/softib-cache-")
}

type step struct {
	Name  string `yaml:"name,omitempty"`
	Shell string `yaml:"shell,omitempty"`
	Run   string `yaml:"run"`
}

func actionSteps(t *testing.T) []step {
	var action struct{ Runs struct{ Steps []step } }
	if err := yaml.Unmarshal([]byte(readFile(harness.Root(t), "action.yml")), &action); err != nil {
		t.Fatal(err)
	}
	return action.Runs.Steps
}

// actionlint reads an action's metadata for a workflow that uses it, and steps only in a workflow.
func TestActionPassesActionlint(t *testing.T) {
	harness.Require(t, "shellcheck")
	sh := harness.Machine(t)
	sh.Run("git", "init", "-q")
	sh.WriteFile("action.yml", readFile(harness.Root(t), "action.yml"))
	recipe := harness.CodeUnder(t, "docs/recipes.md", "GitHub Actions")
	local := regexp.MustCompile(`softib/softib@\S+`).ReplaceAllString(recipe, "./")
	if local == recipe {
		t.Fatal("the recipe does not use the action")
	}
	sh.WriteFile(".github/workflows/recipe.yml", recipe)
	sh.WriteFile(".github/workflows/local.yml", local)
	sh.WriteFile(".github/workflows/steps.yml", string(must(yaml.Marshal(map[string]any{
		"on": "push", "jobs": map[string]any{"action": map[string]any{"runs-on": "ubuntu-latest", "steps": actionSteps(t)}},
	}))))
	actionlint := tool(t, "actionlint/bin/actionlint")
	sh.Run(actionlint, "-verbose").Want("Found 0 errors in 3 files")

	sh.WriteFile("action.yml", strings.Replace(readFile(harness.Root(t), "action.yml"), "composite", "compost", 1))
	sh.Try(actionlint).Want("compost") // so the action is really read
}

func TestActionsStepsInstallSoftib(t *testing.T) {
	sh, temp := builder(t), harness.TempDir(t)
	added := sh.WriteFile("path", "")
	sh = sh.WithEnv("GITHUB_ACTION_PATH="+harness.Root(t), "RUNNER_TEMP="+temp, "GITHUB_PATH="+added)
	var last harness.Result
	for _, step := range actionSteps(t) {
		path := strings.ReplaceAll(readFile(added), "\n", ":")
		last = sh.Run(step.Shell, "--noprofile", "--norc", "-eo", "pipefail", "-c", "PATH="+path+"$PATH\n"+step.Run)
	}
	last.Want(`^ok +shim +`+temp+`/softib/lib/softib/`, `^ok +transfer`)
}

// With no container engine, this runs the build stage's commands, and tries what the last stage would copy.
func TestDockerfilesBuildStage(t *testing.T) {
	stages := strings.Split(readFile(harness.Root(t), "Dockerfile"), "\nFROM ")
	sh, out := builder(t), harness.TempDir(t)
	for line := range strings.Lines(stages[1]) {
		if command, ok := strings.CutPrefix(line, "RUN "); ok {
			sh.Run("sh", "-ec", `umask 022; cd "$0"; `+strings.ReplaceAll(command, "/out/", out+"/"), harness.Root(t))
		}
	}
	wantTransfer(t, newcomer(t, out, withoutCompilers()...), out+"/lib/softib/")
	wantNotices(t, out)
}

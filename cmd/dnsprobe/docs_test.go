package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// pages moves to the repository's root, and returns the manual by path.
func pages(t *testing.T) map[string]string {
	t.Chdir(root)
	found := map[string]string{}
	for _, path := range slices.Concat(kit.Must(filepath.Glob("*.md")), kit.Must(filepath.Glob("docs/*.md"))) {
		found[path] = string(kit.Must(os.ReadFile(path)))
	}
	return found
}

func findAll(pattern, text string) [][]string {
	return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
}

func commands() *cobra.Command { return newRootCommand(streams{out: io.Discard}, "dnsprobe") }

// A console block is a command and its output, in which a line of three dots stands for any lines.
func TestShownOutputIsReal(t *testing.T) {
	shown := 0
	for path, page := range pages(t) {
		for _, block := range findAll("(?s)```console\n\\$ (?:go run ./cmd/)?dnsprobe (.*?)\n(.*?)```", strings.ReplaceAll(page, " \\\n", " ")) {
			shown++
			pattern := regexp.MustCompile(`(?m)^ *\\\.\\\.\\\.\n`).ReplaceAllString(regexp.QuoteMeta(block[2]), `(?:.*\n)*`)
			if got := kit.Must(execute(t, strings.ReplaceAll(block[1], "'", ""))); !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(got) {
				t.Errorf("%s: dnsprobe %s prints:\n%s", path, block[1], got)
			}
		}
	}
	kit.Equal(t, "some output is shown", true, shown > 0)
}

func TestShownCommandsExist(t *testing.T) {
	texts := pages(t)
	for _, cmd := range append(commands().Commands(), commands()) {
		kit.Equal(t, cmd.Name()+" has examples", true, cmd.Example != "")
		texts[cmd.Name()+" --help"] = cmd.Example
	}
	makefile := string(kit.Must(os.ReadFile("Makefile")))
	for source, text := range texts {
		for _, line := range findAll("(?m)(?:^ *|[`/]|\\| |sudo )dnsprobe ((?:agent|trace|report|callers|names|top|ui|version)\\b[^`#|>\n\\\\]*)", text) {
			cmd, args, err := commands().Find(strings.Fields(line[1]))
			if err == nil {
				cmd.InitDefaultHelpFlag()
				err = cmd.ParseFlags(args)
			}
			if err != nil {
				t.Errorf("%s: dnsprobe %s: %v", source, line[1], err)
			}
		}
		for _, target := range findAll("(?m)(?:^|`|sudo )make ([a-z2-]+)", text) {
			if !strings.Contains(makefile, "\n"+target[1]+":") {
				t.Errorf("%s: there is no make %s", source, target[1])
			}
		}
	}
}

func TestEveryFlagIsDocumented(t *testing.T) {
	page := pages(t)["docs/commands.md"]
	for _, cmd := range commands().Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !cmd.Hidden && !f.Hidden && !strings.Contains(page, "--"+f.Name) {
				t.Errorf("%s --%s is not documented", cmd.Name(), f.Name)
			}
		})
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, page := range all {
		for _, link := range findAll(`\]\(([^):#]*)(?:#([^)]+))?\)`, page) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			headed := slices.ContainsFunc(findAll(`(?m)^#+ (.*)`, all[target]), func(heading []string) bool {
				return strings.NewReplacer(" ", "-", ".", "").Replace(strings.ToLower(heading[1])) == link[2]
			})
			if _, err := os.Stat(target); err != nil || link[2] != "" && !headed {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
		if strings.HasPrefix(path, "docs/") && !strings.Contains(all["README.md"], "("+path+")") {
			t.Errorf("the README does not list %s", path)
		}
	}
}

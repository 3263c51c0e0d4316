package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func namesOf(t *testing.T, flags string) (list report.Inventory, lines []string) {
	t.Helper()
	kit.Must(0, json.Unmarshal([]byte(kit.Must(execute(t, "names -o json "+flags))), &list))
	for _, e := range list.Names {
		lines = append(lines, fmt.Sprint(e.Name, " ", e.Spellings, e.Aliases, e.Outside, e.Lookups))
	}
	return list, lines
}

func TestNamesAreListedAsTheyResolved(t *testing.T) {
	flags := fleetFlags(t, member{name: "web", asks: map[string]int{"wiki": 1, "wiki.corp.test.": 2, "legacy.prod": 3, "legacy.prod.svc": 1, "pay": 2, "gone.example.org": 4}})
	outside := []string{"pay.shop.svc.cozy.local [pay] [pay.vendor.example] true 2", "wiki.corp.test [wiki wiki.corp.test] [] true 3"}
	list, lines := namesOf(t, flags)
	kit.Equal(t, "all", append([]string{"legacy.prod.svc.cozy.local [legacy.prod legacy.prod.svc] [] false 4"}, outside...), lines)
	kit.Equal(t, "holes", nil, list.Coverage.Holes)
	_, lines = namesOf(t, "--outside"+flags)
	kit.Equal(t, "outside", outside, lines)
}

func TestANameThatMovedIsListedTwice(t *testing.T) {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"wiki.corp.test": kit.Found}))
	pod := node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(2, "wiki")
	node.Answer = kit.Zone(map[string]kit.Reply{"wiki.shop.svc.cozy.local": kit.Found})
	pod.Repeat(3, "wiki")
	_, lines := namesOf(t, written(t, node))
	kit.Equal(t, "names", []string{"wiki.corp.test [wiki] [] true 2", "wiki.shop.svc.cozy.local [wiki] [] false 3"}, lines)
	has(t, kit.Must(execute(t, "callers wiki.corp.test "+written(t, node))), "resolved for 1 workload")
}

func TestANameThatAutopathCompletedIsItsOwn(t *testing.T) {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"api.example.com.shop.svc.cozy.local": {Addr: "192.0.2.1", Alias: "api.example.com"}}))
	node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(2, "api.example.com")
	_, lines := namesOf(t, written(t, node)+" --objects "+saved(t, "{kind: Pod, metadata: {name: web, namespace: shop}, status: {podIP: 10.244.0.5}}"))
	kit.Equal(t, "names", []string{"api.example.com [api.example.com] [] true 2"}, lines)
}

func TestAnIncompleteListSaysSo(t *testing.T) {
	many := map[string]int{}
	for i := range 17_000 {
		many[fmt.Sprintf("n%d.example.com.", i)] = 1
	}
	folded := fleetFlags(t, member{name: "web", asks: many})
	for flags, want := range map[string]string{folded: "had to be evicted", fleetFlags(t, member{name: "web", asks: map[string]int{"down.example.org.": 1}}): "no answer and no denial"} {
		_, said, _ := executeWithNotices(t, "names --outside -o csv"+flags)
		has(t, said, "the list is incomplete", want)
	}
	// What is folded may hide a new name.
	list, _ := namesOf(t, "--baseline "+saved(t, kit.Must(execute(t, "names -o json"+folded)))+folded)
	kit.Equal(t, "what is new", "1 *.example.com true false", fmt.Sprint(len(list.Names), " ", list.Names[0].Name, " ", list.Names[0].Folded, list.Coverage.Complete))
}

func TestWhatIsNewSinceAList(t *testing.T) {
	before := fleetFlags(t, member{name: "web", asks: map[string]int{"wiki": 1, "db": 1}})
	after := fleetFlags(t, member{name: "web", asks: map[string]int{"wiki.corp.test": 1, "db": 1, "api.example.com": 1, "legacy.prod": 1}})
	whole := kit.Must(execute(t, "names -o json"+before))
	fromPowerShell := kit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(whole, "\n", "\r\n")))
	for _, content := range []string{whole, fromPowerShell} {
		_, lines := namesOf(t, "--baseline "+saved(t, content)+after)
		kit.Equal(t, "new", []string{"api.example.com [api.example.com] [] true 1", "legacy.prod.svc.cozy.local [legacy.prod] [] false 1"}, lines)
	}
	_, lines := namesOf(t, "--baseline "+saved(t, kit.Must(execute(t, "names --outside -o json"+before)))+after)
	kit.Equal(t, "new since a list of outside names", []string{"api.example.com [api.example.com] [] true 1"}, lines)

	for content, want := range map[string]string{
		kit.Must(execute(t, "report -o json"+before)): "no list of names", kit.Must(execute(t, "names -o csv"+before)): "save one with dnsprobe names -o json",
		kit.Must(execute(t, "names -o json --baseline "+saved(t, whole)+after)): "only the names that were new",
	} {
		_, err := execute(t, "names --baseline "+saved(t, content)+after)
		has(t, fmt.Sprint(err), want)
	}
}

func TestANameStaysTextInASpreadsheet(t *testing.T) {
	node := kit.NewNode(1, func(kit.Question) kit.Reply { return kit.Found })
	pod := node.Pod("10.244.0.5", "shop", kit.Glibc)
	for _, name := range []string{"=1+1.test", "-2.test", `a\;=b.test`, "1.5", "1e5", "mar-1", "1password.com", "_sip.x-y.test", `c\255,\@.test`} {
		pod.Repeat(1, name+".")
	}
	var got []string
	for _, row := range kit.Must(csv.NewReader(strings.NewReader(kit.Must(execute(t, "names -o csv "+written(t, node))))).ReadAll())[1:] {
		got = append(got, row[1])
		kit.Equal(t, "the workload and the spelling", []string{"10.244.0.5", row[1]}, []string{row[0], row[2]})
	}
	kit.Equal(t, "names", []string{`\0452.test`, `\049.5`, `\049e5`, "1password.com", `\0611\0431.test`, "_sip.x-y.test", `a\059\061b.test`, `c\255\044\064.test`, `\109ar-1`}, got)
}

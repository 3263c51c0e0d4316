package tally

import "slices"

// A Container is one's part of some lookups.
type Container struct {
	Name string `json:"name"`
	Counts
	// Troubled counts the lookups that ended in errors or timeouts, or waited a second or more.
	Troubled uint64 `json:"troubled"`
}

// Containers are those of the lookups whose container is known.
type Containers []Container

// maxContainers have their names. Any more count together, under [OtherName].
const maxContainers = 8

func (all *Containers) add(more ...Container) {
	for _, c := range more {
		named := func(known Container) bool { return known.Name == c.Name }
		if len(*all) >= maxContainers && !slices.ContainsFunc(*all, named) {
			c.Name = OtherName
		}
		if i := slices.IndexFunc(*all, named); i < 0 {
			*all = append(*all, c)
		} else {
			(*all)[i].Add(c.Counts)
			(*all)[i].Troubled += c.Troubled
		}
	}
}

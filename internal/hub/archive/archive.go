// Package archive keeps the hub's data in an SQLite file: parts that never change, a catalogue of them, and a few values by key.
// It knows nothing of what they hold.
//
// The catalogue and the values live in memory, and [Archive.Commit] writes what has changed in one transaction. If that
// fails, the changes stay in memory and can still be read. So a full disk costs nothing until the hub restarts.
//
// A file that proves damaged is set aside and never written again. Its parts are read from there, and a new file takes the rest.
package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// A Part is the catalogue's entry for some data.
type Part struct {
	ID    int64
	Kind  Kind
	Level int
	timespan.Span
	Size int
	// Rolled and Leaf are flags for the archive's user.
	Rolled, Leaf bool

	// file is the generation that has its data, or zero while that is only in memory.
	file int64
	data []byte
}

// A Kind tells parts apart.
type Kind string

// Written reports whether the part's data is on the disk.
func (p *Part) Written() bool { return p.file != 0 }

// An Archive is safe for concurrent use.
type Archive struct {
	dir string

	mu     sync.Mutex
	parts  map[int64]*Part
	values map[string][]byte
	lastID int64
	// files are by generation. The latest is written to, if it could be opened.
	files      map[int64]*file
	generation int64
	// changedParts and changedValues hold those that were added, changed or removed since the last commit.
	changedParts  map[int64]bool
	changedValues map[string]bool

	// failure is why the last commit did, and damage what was last found damaged.
	failure, damage error
	damaged         time.Time
	// setAside is set once the latest file must not be written again.
	setAside bool
	// refusal is why a file that may be whole could not be opened. A new one would hide it, so nothing is written.
	refusal error
	// Incomplete is set if some of the catalogue could not be read.
	Incomplete bool
}

// Open reads the catalogue in a directory. Whatever goes wrong is in [Archive.Trouble].
func Open(dir string) *Archive {
	a := &Archive{
		dir: dir, parts: map[int64]*Part{}, values: map[string][]byte{}, files: map[int64]*file{},
		changedParts: map[int64]bool{}, changedValues: map[string]bool{},
	}
	// A generation has the whole catalogue from its first commit on. One that has had none is passed over.
	for _, generation := range slices.Backward(generations(dir)) {
		a.generation = max(a.generation, generation)
		f, err := a.file(generation)
		if err == nil {
			err = f.load(a.parts, a.values)
		}
		if a.Incomplete = err != nil; isDamage(err) {
			a.setAside = true
			a.noteDamage(err)
		} else if err != nil {
			a.refusal = fmt.Errorf("%w; restart the hub once that is mended", err)
			a.failure = a.refusal
		}
		if err != nil {
			break
		}
		if len(a.parts)+len(a.values) > 0 {
			if generation != a.generation {
				a.changeAll()
			}
			break
		}
	}
	for id := range a.parts {
		a.lastID = max(a.lastID, id)
	}
	a.generation = max(a.generation, 1)
	return a
}

func (a *Archive) file(generation int64) (f *file, err error) {
	if f = a.files[generation]; f == nil {
		if f, err = openFile(a.dir, generation); err == nil {
			a.files[generation] = f
		}
	}
	return f, err
}

func (a *Archive) changeAll() {
	for id := range a.parts {
		a.changedParts[id] = true
	}
	for key := range a.values {
		a.changedValues[key] = true
	}
}

// Parts returns those of a kind that overlap a span, oldest first.
func (a *Archive) Parts(kind Kind, span timespan.Span) (parts []Part) {
	a.mu.Lock()
	for _, p := range a.parts {
		if p.Kind == kind && p.Overlaps(span) {
			parts = append(parts, *p)
		}
	}
	a.mu.Unlock()
	slices.SortFunc(parts, func(p, q Part) int { return cmp.Or(cmp.Compare(p.First, q.First), cmp.Compare(p.ID, q.ID)) })
	return parts
}

// Add enters a new part, and keeps its data.
func (a *Archive) Add(p Part, data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastID++
	p.ID, p.Size, p.data, p.file = a.lastID, len(data), data, 0
	a.parts[p.ID], a.changedParts[p.ID] = &p, true
}

// Update lets change set a part's flags.
func (a *Archive) Update(id int64, change func(*Part)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.parts[id]; p != nil {
		change(p)
		a.changedParts[id] = true
	}
}

// Remove forgets a part.
func (a *Archive) Remove(id int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.parts, id)
	a.changedParts[id] = true
}

// ErrRemoved is for a part that has been, since it was listed.
var ErrRemoved = errors.New("the part has been removed")

// Read returns a part's data, which must not be changed.
func (a *Archive) Read(id int64) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.parts[id]
	switch {
	case p == nil:
		return nil, ErrRemoved
	case !p.Written():
		return p.data, nil
	}
	f, err := a.file(p.file)
	var data []byte
	if err == nil {
		data, err = f.read(id)
	}
	if err != nil {
		a.setAside = a.setAside || p.file == a.generation && isDamage(err)
		a.noteDamage(err)
	}
	return data, err
}

// NoteDamage is for a part whose data was read, and made no sense.
func (a *Archive) NoteDamage(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteDamage(err)
}

func (a *Archive) noteDamage(err error) { a.damage, a.damaged = err, time.Now() }

// Keys returns those of the values.
func (a *Archive) Keys() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.values))
}

// Get reads a value, if there is one, through a pointer. It returns false if that is damaged.
func (a *Archive) Get(key string, pointer any) (whole bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.values[key] == nil {
		return true
	}
	plain, err := s2.Decode(nil, a.values[key])
	if err == nil {
		err = json.Unmarshal(plain, pointer)
	}
	if err != nil {
		a.noteDamage(fmt.Errorf("%s: %w", key, err))
	}
	return err == nil
}

// Set keeps a value as compressed JSON, or with nil removes it.
func (a *Archive) Set(key string, value any) {
	plain, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Errorf("encode %s: %w", key, err)) // that depends on its type alone
	}
	packed := bytes.Clone(s2.Encode(nil, plain))
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case value == nil:
		delete(a.values, key)
	case bytes.Equal(a.values[key], packed):
		return
	default:
		a.values[key] = packed
	}
	a.changedValues[key] = true
}

// Commit writes all changes, or none.
func (a *Archive) Commit() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.refusal != nil {
		return a.refusal
	}
	if a.failure = a.commit(); isDamage(a.failure) {
		a.noteDamage(a.failure)
		a.setAside = true
	}
	return a.failure
}

func (a *Archive) commit() error {
	if a.setAside {
		a.generation, a.setAside = a.generation+1, false
		a.changeAll()
	}
	f, err := a.file(a.generation)
	if err == nil {
		err = f.write(a)
	}
	if err != nil {
		return err
	}
	for id := range a.changedParts {
		if p := a.parts[id]; p != nil && !p.Written() {
			p.file, p.data = a.generation, nil
		}
	}
	clear(a.changedParts)
	clear(a.changedValues)
	return nil
}

// Size returns the bytes of all parts, and of those that are only in memory.
func (a *Archive) Size() (all, unwritten int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.parts {
		all, unwritten = all+int64(p.Size), unwritten+int64(len(p.data))
	}
	return all, unwritten
}

// Trouble says why the last commit failed, or what was found damaged in the last day. Otherwise it is nil.
func (a *Archive) Trouble() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.failure != nil:
		return fmt.Errorf("it cannot write to its volume: %w", a.failure)
	case time.Since(a.damaged) < 24*time.Hour:
		return fmt.Errorf("a file on its volume is damaged: %w", a.damage)
	}
	return nil
}

// Vacant returns the bytes in the files that were set aside which hold no part. Those are freed only with a whole file,
// so it also returns the end of the latest part that is still in one.
func (a *Archive) Vacant() (bytes int64, until timespan.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, generation := range generations(a.dir) {
		if info, err := os.Stat(path(a.dir, generation)); err == nil && generation < a.generation {
			bytes += info.Size()
		}
	}
	for _, p := range a.parts {
		if p.Written() && p.file < a.generation {
			bytes, until = bytes-int64(p.Size), max(until, p.Last)
		}
	}
	return bytes, until
}

// RemoveFiles deletes those that were set aside before some time, and hold no part.
func (a *Archive) RemoveFiles(before time.Time) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var errs []error
	for _, generation := range generations(a.dir) {
		holds := func(p *Part) bool { return p.file == generation }
		if generation >= a.generation || a.refusal != nil || !lastWritten(a.dir, generation).Before(before) || slices.ContainsFunc(slices.Collect(maps.Values(a.parts)), holds) {
			continue
		}
		if f := a.files[generation]; f != nil {
			errs = append(errs, f.db.Close())
			delete(a.files, generation)
		}
		errs = append(errs, removeFile(a.dir, generation))
	}
	return errors.Join(errs...)
}

// Close commits nothing.
func (a *Archive) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var errs []error
	for _, f := range a.files {
		errs = append(errs, f.db.Close())
	}
	return errors.Join(errs...)
}

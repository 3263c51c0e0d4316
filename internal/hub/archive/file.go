package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// migrations take a file from each version to the next. Its user_version says how many it has had. One that has been released never changes.
var migrations = []string{`
	CREATE TABLE parts (
		id INTEGER PRIMARY KEY, kind TEXT NOT NULL, level INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
		size INTEGER NOT NULL, rolled INTEGER NOT NULL, leaf INTEGER NOT NULL, file INTEGER NOT NULL
	) STRICT;
	CREATE TABLE data (id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
	CREATE TABLE "values" (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT;`,
}

var errNewer = errors.New("a later release has written it, so this one needs an upgrade or another volume")

const fileName = "hub-%d.sqlite"

func path(dir string, generation int64) string {
	return filepath.Join(dir, fmt.Sprintf(fileName, generation))
}

// generations returns those that have a file, in order.
func generations(dir string) (found []int64) {
	entries, _ := os.ReadDir(dir) // the first commit meets the error too
	for _, entry := range entries {
		var generation int64
		_, _ = fmt.Sscanf(entry.Name(), fileName, &generation)
		if info, err := entry.Info(); err == nil && info.Size() > 0 && entry.Name() == fmt.Sprintf(fileName, generation) {
			found = append(found, generation)
		}
	}
	slices.Sort(found)
	return found
}

func lastWritten(dir string, generation int64) time.Time {
	if info, err := os.Stat(path(dir, generation)); err == nil {
		return info.ModTime()
	}
	return time.Now()
}

func removeFile(dir string, generation int64) error {
	if err := os.Remove(path(dir, generation) + "-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(path(dir, generation))
}

func isDamage(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains([]int{sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}, failure.Code()&0xff)
}

// A file is one generation.
type file struct{ db *sql.DB }

// Nothing that the archive does is worth interrupting.
var ctx = context.Background()

func openFile(dir string, generation int64) (*file, error) {
	// With an exclusive lock, the log needs no shared memory, and so works on any volume. An agent is told only of what has been synced.
	pragmas := url.Values{"_pragma": {"locking_mode(EXCLUSIVE)", "synchronous(FULL)", "journal_size_limit(16777216)", "temp_store(MEMORY)"}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", OmitHost: true, Path: path(dir, generation), RawQuery: pragmas.Encode()}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	f := &file{db}
	if err := f.migrate(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path(dir, generation), err), db.Close())
	}
	return f, nil
}

func (f *file) migrate() error {
	var version int
	switch err := f.db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); {
	case err != nil || version == len(migrations):
		return err
	case version > len(migrations) || version < 0:
		return errNewer
	}
	if _, err := f.db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return f.transact(func(exec func(string, ...any)) {
		for _, migration := range migrations[version:] {
			exec(migration)
		}
		exec(fmt.Sprint("PRAGMA user_version = ", len(migrations)))
	})
}

// transact commits the statements that do gives to exec, unless one fails.
func (f *file) transact(do func(exec func(statement string, args ...any))) error {
	tx, err := f.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	do(func(statement string, args ...any) {
		if err == nil {
			_, err = tx.ExecContext(ctx, statement, args...)
		}
	})
	if err != nil {
		_ = tx.Rollback() // after some errors, SQLite has done that itself
		return err
	}
	return tx.Commit()
}

func (f *file) write(a *Archive) error {
	return f.transact(func(exec func(string, ...any)) {
		// The removals come first, so that their pages can be used again.
		for id := range a.changedParts {
			if a.parts[id] == nil {
				exec("DELETE FROM parts WHERE id = ?", id)
				exec("DELETE FROM data WHERE id = ?", id)
			}
		}
		for id := range a.changedParts {
			p := a.parts[id]
			if p == nil {
				continue
			}
			if !p.Written() {
				exec("REPLACE INTO data VALUES (?, ?)", id, p.data)
			}
			exec("REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", id, p.Kind, p.Level, p.First, p.Last, p.Size, p.Rolled, p.Leaf, cmp.Or(p.file, a.generation))
		}
		for key := range a.changedValues {
			if value := a.values[key]; value == nil {
				exec(`DELETE FROM "values" WHERE key = ?`, key)
			} else {
				exec(`REPLACE INTO "values" VALUES (?, ?)`, key, value)
			}
		}
	})
}

func (f *file) read(id int64) (data []byte, err error) {
	err = f.db.QueryRowContext(ctx, "SELECT data FROM data WHERE id = ?", id).Scan(&data)
	return data, err
}

// load reads as much of the catalogue and the values as it can.
func (f *file) load(parts map[int64]*Part, values map[string][]byte) error {
	return errors.Join(
		f.scan("SELECT id, kind, level, first, last, size, rolled, leaf, file FROM parts", func(rows *sql.Rows) error {
			var p Part
			err := rows.Scan(&p.ID, &p.Kind, &p.Level, &p.First, &p.Last, &p.Size, &p.Rolled, &p.Leaf, &p.file)
			if err == nil {
				parts[p.ID] = &p
			}
			return err
		}),
		f.scan(`SELECT key, value FROM "values"`, func(rows *sql.Rows) error {
			var key string
			var value []byte
			err := rows.Scan(&key, &value)
			if err == nil {
				values[key] = value
			}
			return err
		}))
}

// scan visits a table's rows. If it cannot get past one, it goes on from the other end.
func (f *file) scan(query string, visit func(*sql.Rows) error) error {
	in := func(order string) error {
		rows, err := f.db.QueryContext(ctx, query+" ORDER BY rowid "+order)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if err := visit(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	}
	err := in("ASC")
	if err != nil {
		_ = in("DESC")
	}
	return err
}

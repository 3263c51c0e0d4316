package analyze

// IndexEveryCall turns the linker's shortcut off.
func (a *Analyzer) IndexEveryCall() { a.linker.IndexEveryCall() }

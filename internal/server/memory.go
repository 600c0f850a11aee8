package server

// TotalMemory returns how many bytes the process may take, by the configuration that is in force.
func (d *Daemon) TotalMemory() int64 { return d.filter.TotalMemory() }

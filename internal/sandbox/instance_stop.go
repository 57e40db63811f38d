package sandbox

// StopItself is a power-off under the shutdown behaviour "stop", whatever the launch asked for.
func (i *Instance) StopItself() {
	defer i.w.lock()()
	i.stop(poweredOff)
}

package state

// RunCheckIfChild is called first in main.
func RunCheckIfChild() {}

// Package top draws the live screen of rdcd top. One goroutine polls the daemon and
// one reads the keys. Run keeps the state, and redraws after each change.
package top

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/rdcd/rdcd/internal/client"
)

// Options say what to show, and how.
type Options struct {
	Target client.Target
	Color  bool
}

// Run shows the screen until the user quits or ctx ends. It fails if the daemon cannot
// be reached at first, and after that waits for a daemon that has gone.
func Run(ctx context.Context, opts Options) error {
	if err := checkTerminal(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	daemon := &poller{target: opts.Target}
	defer daemon.disconnect()
	first, err := daemon.poll(ctx)
	if err != nil {
		return err
	}
	screen, err := openScreen(opts.Color)
	if err != nil {
		return err
	}
	updates := make(chan update)
	keys := make(chan key)
	var tasks sync.WaitGroup
	tasks.Go(func() { daemon.run(ctx, updates) })
	tasks.Go(func() { screen.readKeys(ctx, keys) })

	m := newModel(first)
	err = show(ctx, screen, m, updates, keys)
	stop()
	screen.close()
	tasks.Wait()
	return err
}

func show(ctx context.Context, screen *screen, m *model, updates <-chan update, keys <-chan key) error {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	// The age of the data goes on rising while a poll hangs.
	ticker := time.NewTicker(staleAfter)
	defer ticker.Stop()
	for {
		width, height, err := screen.size()
		if err != nil {
			return err
		}
		if err := screen.draw(m.frame(width, height, time.Now()), width); err != nil {
			return err
		}
		select {
		case u := <-updates:
			m.apply(u)
		case k := <-keys:
			if k == keyQuit {
				return nil
			}
			m.scroll(k, height)
		case <-resized:
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

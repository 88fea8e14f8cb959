package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

func TestWrongPasswordsDoNotShutOutAScraper(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.DefaultCost)
	webConfig := filepath.Join(t.TempDir(), "web.yml")
	if err == nil {
		err = os.WriteFile(webConfig, fmt.Appendf(nil, "basic_auth_users: {old: %q, new: %[1]q}\n", hash), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	d := launch(t, nil, "--demo", "--web-config-file", webConfig)
	scrape := func(client *http.Client, user, password string) error {
		return errorOf(httpGet(client, "http://"+user+":"+password+"@"+d.metrics+"/metrics"))
	}
	d.eventually(func() error { return scrape(httpClient, "old", "right") })

	// The wrong passwords come from the scraper's own host.
	l := newLoad(t, 4*time.Second)
	impatient := &http.Client{Timeout: 3 * time.Second}
	l.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); l.ctx.Err() == nil; <-tick {
			l.Go(func() {
				if scrape(impatient, "old", rand.Text()) == nil {
					t.Error("a wrong password was accepted")
				}
			})
		}
	})
	prompt := &http.Client{Timeout: 2 * time.Second}
	for l.ctx.Err() == nil {
		if err := scrape(prompt, "old", "right"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
	l.Wait()
	if err := scrape(prompt, "new", "right"); err != nil {
		t.Errorf("a new scraper, after the wrong passwords: %v", err)
	}
	d.metrics = "old:right@" + d.metrics
	d.showsLimit("password_checks")
}

func TestScrapesThatAreNotReadDoNotShutOutAScraper(t *testing.T) {
	d := start(t, "--demo", "--fields", "all")
	l := newLoad(t, 3*time.Second)
	// More responses than the kernel buffers, on nearly as many connections as the port takes.
	requests := strings.Repeat("GET /metrics HTTP/1.1\r\nHost: node\r\n\r\n", 50)
	for range 400 {
		conn, err := net.Dial("tcp", d.metrics)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		if _, err := conn.Write([]byte(requests)); err != nil {
			t.Fatal(err)
		}
	}
	d.withstands(l)
}

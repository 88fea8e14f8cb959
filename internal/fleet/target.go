package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/prometheus/client_golang/api"
	"golang.org/x/net/http/httpguts"
	"k8s.io/client-go/transport"

	"github.com/rdcd/rdcd/internal/certs"
)

// Target says how to reach a Prometheus.
type Target struct {
	// URL defaults to RDCD_PROMETHEUS. It may have a user and password.
	URL                           string
	User, PasswordFile, TokenFile string
	// Headers are each "NAME: VALUE".
	Headers []string
	// CA, Cert and Key are PEM files.
	CA, Cert, Key, ServerName string
}

// Connect checks the settings and reads their files. It sends nothing.
func (t Target) Connect() (*Prometheus, error) {
	address := strings.TrimSpace(cmp.Or(t.URL, os.Getenv("RDCD_PROMETHEUS")))
	if address == "" {
		return nil, errors.New("name the Prometheus that scrapes the nodes, with --prometheus URL or RDCD_PROMETHEUS")
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text is left out, since it may have a password.
		return nil, errors.New("--prometheus is not a URL such as http://prometheus:9090")
	}
	if u.Scheme == "http" && t.CA+t.Cert+t.Key+t.ServerName != "" {
		return nil, errors.New("the --tls flags need an https:// URL")
	}
	config, err := t.transportConfig()
	if err != nil {
		return nil, err
	}
	next, err := transport.New(config)
	if err != nil {
		return nil, fmt.Errorf("check the flags for TLS and authentication: %w", err)
	}
	header, err := parseHeaders(t.Headers)
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.Config{Address: address, Client: &http.Client{
		Transport: withHeader{header, next},
		// The transport would send the credentials to wherever a redirect leads.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	return &Prometheus{client: client, address: u.Redacted(), warnings: map[string]bool{}}, err
}

func (t Target) transportConfig() (*transport.Config, error) {
	if (t.Cert == "") != (t.Key == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if (t.User == "") != (t.PasswordFile == "") {
		return nil, errors.New("--user and --password-file go together")
	}
	c := &transport.Config{Username: t.User, TLS: transport.TLSConfig{ServerName: t.ServerName}}
	var password, token []byte
	for _, file := range []struct {
		flag, path string
		content    *[]byte
	}{
		{"--tls-ca", t.CA, &c.TLS.CAData},
		{"--tls-cert", t.Cert, &c.TLS.CertData},
		{"--tls-key", t.Key, &c.TLS.KeyData},
		{"--password-file", t.PasswordFile, &password},
		{"--token-file", t.TokenFile, &token},
	} {
		if file.path == "" {
			continue
		}
		content, err := certs.ReadPEM(file.path) // which suits any text
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.flag, err)
		}
		if len(content) == 0 {
			return nil, fmt.Errorf("%s: %s is empty", file.flag, file.path)
		}
		*file.content = content
	}
	c.Password = strings.TrimSpace(string(password))
	c.BearerToken = strings.TrimSpace(string(token))
	return c, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New(`--header takes a name and a value, such as "X-Scope-OrgID: gpus"`)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	return header, nil
}

type withHeader struct {
	header http.Header
	next   http.RoundTripper
}

func (w withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, w.header)
	return w.next.RoundTrip(r)
}

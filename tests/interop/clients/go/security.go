package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// security has librdkafka's settings for TLS and SASL.
type security map[string]string

func franzSecurity() []kgo.Opt {
	var settings security
	if text := os.Getenv("CLIENT_SECURITY"); text != "" {
		check(json.Unmarshal([]byte(text), &settings))
	}
	var options []kgo.Opt
	if strings.HasSuffix(settings["security.protocol"], "SSL") {
		options = append(options, kgo.DialTLSConfig(settings.tls()))
	}
	user, password := settings["sasl.username"], settings["sasl.password"]
	switch settings["sasl.mechanism"] {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	case "OAUTHBEARER":
		options = append(options, kgo.SASL(oauth.Oauth(settings.token)))
	}
	return options
}

func (s security) tls() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(s["ssl.ca.location"])))
	if certificate := s["ssl.certificate.location"]; certificate != "" {
		pair := must(tls.LoadX509KeyPair(certificate, s["ssl.key.location"]))
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (s security) token(ctx context.Context) (oauth.Auth, error) {
	url, form := s["sasl.oauthbearer.token.endpoint.url"], "grant_type=client_credentials"
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(form)))
	request.SetBasicAuth(s["sasl.oauthbearer.client.id"], s["sasl.oauthbearer.client.secret"])
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	var grant struct {
		Token string `json:"access_token"`
	}
	err := json.NewDecoder(response.Body).Decode(&grant)
	return oauth.Auth{Token: grant.Token}, err
}

package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// Response is an answer over REST.
type Response struct {
	Status int
	Header http.Header
	Text   string
	JSON   Object
}

// REST makes a call with the API key. Headers are pairs of a name and a value.
func (m *Mesh) REST(method, path, body string, headers ...string) Response {
	m.t.Helper()
	request, err := http.NewRequestWithContext(m.t.Context(), method, m.URL+path, strings.NewReader(body))
	Must(m.t, err)
	request.Header.Set("Authorization", "Bearer "+m.Key)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	Must(m.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(m.t, err)
	answer := Response{Status: response.StatusCode, Header: response.Header, Text: string(text)}
	_ = json.Unmarshal(text, &answer.JSON)
	return answer
}

// Ready returns a check of a gateway's /readyz.
func Ready(url string) func() error {
	return func() error {
		response, err := http.Get(url + "/readyz") //nolint:noctx // Killing the process ends it.
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("/readyz answers %d", response.StatusCode)
		}
		return nil
	}
}

package gateway

import (
	"encoding/json"
	"regexp"
	"strings"

	txmeshv1 "github.com/txmesh/txmesh/proto/txmesh/v1"
)

const eventsPath = "/v1/events"

var pathVariable = regexp.MustCompile(`\{[^}]*\}`)

// route spells a route alike for OpenAPI and for the library.
func route(verb, pattern string) string {
	return strings.ToUpper(verb) + " " + pathVariable.ReplaceAllString(pattern, "*")
}

// routeMethods returns the gRPC method of each REST route. The generated handlers tell it only as they parse a body.
func routeMethods() (map[string]string, error) {
	var description struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal(txmeshv1.OpenAPI, &description); err != nil {
		return nil, err
	}
	methods := map[string]string{}
	for path, operations := range description.Paths {
		for verb, operation := range operations {
			// A method's further routes are numbered.
			name := strings.TrimRight(operation.OperationID, "0123456789")
			methods[route(verb, path)] = "/txmesh.v1." + strings.Replace(name, "_", "/", 1)
		}
	}
	methods[route("GET", eventsPath)] = txmeshv1.EventService_FollowEvents_FullMethodName
	return methods, nil
}
